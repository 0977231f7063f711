import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, KFold

from shoal import KNNClassifier, LinearClassifier, NetClassifier, Sweep, load_model, save_model
from shoal.nn.batches import Batches

RNG = np.random.default_rng(0)
Y = (RNG.random(4000) < 0.04).astype(int)
X = RNG.standard_normal((4000, 4)) + 0.8 * Y[:, None]
KINDS = [LinearClassifier, lambda **s: NetClassifier(4, **s), lambda **s: KNNClassifier(150, **s)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("class_weight", ["balanced", {1: 24}])
def test_class_weights_find_a_rare_class_and_survive_saving(kind, class_weight, tmp_path):
    def balanced(model):
        return balanced_accuracy_score(Y[2000:], model.predict(X[2000:]))

    parts = X[:1500], Y[:1500], X[1500:2000], Y[1500:2000]
    weighted = kind(class_weight=class_weight).fit(*parts)
    assert balanced(kind().fit(*parts)) < 0.62 < 0.7 < balanced(weighted)
    save_model(weighted, tmp_path / "model.safetensors")
    loaded = load_model(tmp_path / "model.safetensors")
    assert loaded.classifier.class_weight == class_weight
    assert_array_equal(loaded.predict_proba(X), weighted.predict_proba(X))


def test_an_epoch_holds_each_row_as_often_as_its_weight_says():
    weights = RNG.integers(0, 5, 60) * RNG.random(60)
    batches = Batches(None, np.zeros(60), 10, seed=0, weights=weights)
    counts = np.bincount(np.ravel([batches.draw(step)["rows"] for step in range(6)]), minlength=60)
    assert np.abs(counts - 60 * weights / weights.sum()).max() < 1


@pytest.mark.parametrize(
    ("settings", "sample_weight", "cause"),
    [
        ({"class_weight": "even"}, None, "class_weight='even'"),
        ({"class_weight": {0: -1}}, None, "class_weight="),
        ({"class_weight": {"1": 3}}, None, "names '1', but the labels are like 0"),
        ({}, [1, 2], "there are 4000 rows"),
        ({}, np.full(4000, np.nan), "finite"),
    ],
)
def test_bad_weights_are_named(settings, sample_weight, cause):
    with pytest.raises(ValueError, match=cause):
        LinearClassifier(**settings).fit(X, Y, sample_weight=sample_weight)


@pytest.mark.parametrize(
    "scoring", ["accuracy", "balanced_accuracy", "neg_log_loss", "f1_macro", "roc_auc"]
)
def test_a_sweep_scores_as_scikit_learn_does(scoring):
    model, grid = LinearClassifier(class_weight={1: 8}), {"reg": [1.0, 0.01]}
    ours = Sweep(model, grid, cv=KFold(3), scoring=scoring).fit(X, Y)
    theirs = GridSearchCV(model, grid, cv=KFold(3), scoring=scoring).fit(X, Y)
    for column in ("split0_test_score", "mean_test_score"):
        assert_allclose(ours.cv_results_[column], theirs.cv_results_[column], atol=0.01)
    assert ours.best_params_ == theirs.best_params_
    assert ours.score(X, Y) == pytest.approx(theirs.score(X, Y))


def test_a_log_keeps_any_score_and_refuses_another_or_other_weights(tmp_path):
    def sweep(scoring="neg_log_loss", sample_weight=None):
        found = Sweep(LinearClassifier(), {"reg": [1, 0.1]}, scoring=scoring, log=tmp_path / "log")
        return found.fit(X, Y, sample_weight=sample_weight).cv_results_

    first, again = sweep(), sweep()
    for column in ("mean_test_score", "mean_test_accuracy", "mean_fit_time"):
        assert_array_equal(first[column], again[column])
    with pytest.raises(ValueError, match="other settings"):
        sweep("accuracy")
    with pytest.raises(ValueError, match="other data"):
        sweep(sample_weight=1 + Y)


@pytest.mark.parametrize(
    ("scoring", "cause"), [("best", "scoring='best'"), ("neg_log_loss", "needs probabilities")]
)
def test_a_score_that_cannot_be_had_is_refused_at_once(scoring, cause):
    with pytest.raises(ValueError, match=cause):
        Sweep(LinearClassifier("svm"), {"reg": [1]}, scoring=scoring).check_settings()
