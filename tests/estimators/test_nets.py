import numpy as np
import pytest
from helpers import blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from shoal import PCA, LinearClassifier, Model, NetClassifier


def test_softmax_converges_to_logistic_regression_with_the_same_penalty():
    X, y = blobs(n=20, spread=0.7)  # scikit-learn's default penalty is reg = 1 / N
    ours = LinearClassifier(
        optimizer="sgd_momentum", learning_rate=0.1, reg=0.05, batch_size=20, scaling="center"
    ).fit(X, y)
    theirs = LogisticRegression(tol=1e-10).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_lbfgs_is_the_default_and_finds_logistic_regressions_optimum():
    X, y = blobs(n=200, spread=0.7)
    ours, theirs = (
        LinearClassifier(scaling="center").fit(X, y),
        LogisticRegression(tol=1e-10).fit(X, y),
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=0.01)
    assert (
        len(ours.history_["loss"])
        < 50
        < len(LinearClassifier(epochs=30).fit(X, y).history_["loss"])
    )


def test_coefficients_are_in_the_units_of_the_input():
    X, y = blobs()
    X = X * [1, 10, 100, 1, 1, 0.01] + 50
    linear = LinearClassifier().fit(X, y)
    assert_allclose(X @ linear.coef_.T + linear.intercept_, linear.decision_function(X), atol=1e-8)


def test_svm_scores_are_not_offered_as_probabilities():
    assert not hasattr(LinearClassifier("svm"), "predict_proba")
    assert not hasattr(Model(LinearClassifier("svm")), "predict_proba")


def test_a_net_learns_what_no_line_can():
    X = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    y = X[:, 0] * X[:, 1] > 0
    assert NetClassifier().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.93


def test_divergence_names_the_setting_to_lower():
    with pytest.raises(ValueError, match=r"lower reg=5e\+06"):
        LinearClassifier(optimizer="sgd", learning_rate=1e-6, reg=5e6).fit(*blobs())
    with pytest.raises(ValueError, match="lower learning_rate=1000"):
        NetClassifier(optimizer="sgd", learning_rate=1e3, reg=0).fit(*blobs(spread=0.5))


def test_the_weights_of_the_best_validation_epoch_are_kept():
    X, y = blobs(n=200, spread=0.3)
    net = NetClassifier(epochs=60, lr_decay=1).fit(X[:60], y[:60], X_val=X[60:], y_val=y[60:])
    history = net.history_["val_accuracy"]
    assert len(history) == 60
    assert net.score(X[60:], y[60:]) == history.max() > history[-1]


def test_the_seed_decides_the_result():
    X, y = blobs()
    a, b, c = (
        NetClassifier(dropout=0.2, random_state=s).fit(X, y).params_["W1"] for s in (1, 1, 2)
    )
    assert_array_equal(a, b)
    assert not np.allclose(a, c)


def test_a_model_takes_validation_data_through_its_pca(digits):
    model = Model(NetClassifier(), pca=PCA(20))
    model.fit(digits.X_train, digits.y_train, X_val=digits.X_test, y_val=digits.y_test)
    best = model.classifier_.history_["val_accuracy"].max()
    assert model.score(digits.X_test, digits.y_test) == best > 0.95


def test_validation_labels_of_another_kind_are_refused():
    X, y = blobs()
    with pytest.raises(ValueError, match="no label in y_val"):
        NetClassifier().fit(X, y, X_val=X, y_val=y.astype(str))
