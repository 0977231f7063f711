import tracemalloc

import numpy as np
import pytest

from shoal import KNNClassifier, LinearClassifier, Model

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
