import tracemalloc

import numpy as np
import pytest

from shoal import PCA, KNNClassifier, LinearClassifier, Model, Sweep
from shoal.estimators.front import training_rows

ROWS, CLASSES = 30_000, 2000


@pytest.mark.parametrize("wrap", [lambda classifier: classifier, Model], ids=["bare", "model"])
@pytest.mark.parametrize("classifier", [KNNClassifier(1), LinearClassifier(epochs=1)], ids=repr)
def test_prediction_never_holds_every_rows_score_for_every_class(classifier, wrap):
    X = np.random.default_rng(0).standard_normal((CLASSES, 8), np.float32)
    fitted = wrap(classifier).fit(X, np.arange(CLASSES))
    expected = np.resize(fitted.predict_proba(X).argmax(axis=1), ROWS)
    tracemalloc.start()
    predicted = fitted.predict(np.resize(X, (ROWS, 8)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.mean(predicted == expected) > 0.999
    assert peak < 4 * ROWS * CLASSES


def test_folds_of_few_wide_rows_keep_no_axes():
    X = np.random.default_rng(0).integers(0, 256, (20, 100_000), np.uint8)
    sweep = Sweep(Model(LinearClassifier(), pca=PCA(16)), {"reg": [0.1, 1]}, cv=5)
    rows, _ = training_rows(X, np.arange(20) % 2, None, None, None)
    folds, cache = sweep.folds(rows, None, seed=0), {}
    sweep.compare(folds)  # compiles
    tracemalloc.start()
    sweep.compare(folds, cache=cache)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(cache) == 5
    assert held < 4 * 16 * X.shape[1]  # one fold's axes
