"""What every estimator promises."""

import numpy as np
import pytest
from helpers import blobs
from numpy.testing import assert_array_equal
from sklearn import datasets
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from shoal import PCA, KNNClassifier, LinearClassifier, Model, NetClassifier

CLASSIFIERS = [KNNClassifier(), LinearClassifier(), LinearClassifier("svm"), NetClassifier(32)]
each_classifier = pytest.mark.parametrize("classifier", CLASSIFIERS, ids=repr)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [*CLASSIFIERS, PCA(), PCA(2, whiten=True), Model(KNNClassifier(), pca=PCA())]
)
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@each_classifier
def test_images_work_in_a_pipeline_under_cross_validation(classifier, digits):
    pipeline = make_pipeline(PCA(30), classifier)
    assert cross_val_score(pipeline, digits.X_train, digits.y_train, cv=3).mean() > 0.88


@pytest.mark.parametrize("classifier", [LinearClassifier(), NetClassifier()], ids=repr)
@pytest.mark.parametrize(
    "load", [datasets.load_wine, datasets.load_breast_cancer, datasets.load_digits]
)
@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 1e13)])
def test_defaults_do_well_on_ordinary_data_of_any_scale(classifier, load, scale, offset):
    X, y = load(return_X_y=True)
    X = X * scale + offset
    assert clone(classifier).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93


@each_classifier
@pytest.mark.parametrize("names", [[3, 7, 42], [-1, 1], ["cat", "ant", "猫"], [False, True]])
def test_labels_come_back_as_given(classifier, names):
    X, y = blobs(classes=len(names), spread=9)
    labels = np.array(names)[y]
    predicted = clone(classifier).fit(X, labels).predict(X)
    assert predicted.dtype == labels.dtype
    assert_array_equal(predicted, labels)


@each_classifier
def test_a_column_of_labels_and_a_class_with_one_member_work(classifier):
    X, y = blobs(spread=9)
    y[0] = 9
    with pytest.warns(DataConversionWarning):
        fitted = clone(classifier).fit(X, y[:, None])
    assert fitted.classes_.tolist() == [0, 1, 2, 9]
    assert fitted.score(X, y) > 0.95


@pytest.mark.parametrize("estimator", [*CLASSIFIERS, PCA()], ids=repr)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e300])
def test_a_value_that_is_no_number_is_refused_by_row(estimator, bad):
    X, y = blobs()
    X[17, 2] = bad
    with pytest.raises(ValueError, match="row 17"):
        clone(estimator).fit(X, y)


@each_classifier
def test_channels_first_images_are_refused_after_training_on_channels_last(classifier):
    X = np.random.default_rng(0).integers(0, 256, (20, 4, 4, 3), np.uint8)
    fitted = clone(classifier).fit(X, np.arange(20) % 2)
    assert_array_equal(fitted.predict(X.reshape(20, -1)), fitted.predict(X))
    with pytest.raises(ValueError, match=r"\(3, 4, 4\).*\(4, 4, 3\)"):
        fitted.predict(X.transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (KNNClassifier(0), "n_neighbors=0"),
        (KNNClassifier(metric="cosin"), "did you mean 'cosine'"),
        (LinearClassifier(learning_rate=-1), "learning_rate=-1"),
        (LinearClassifier(reg=np.nan), "reg=nan"),
        (NetClassifier(dropout=1), "dropout=1"),
        (NetClassifier((10, 0)), "hidden=0"),
        (NetClassifier((10**6, 10**6)), "the limit is 32 GB"),
        (NetClassifier(epochs=2.5), "epochs=2.5"),
        (PCA(whiten=2), "whiten=2"),
    ],
)
def test_a_wrong_setting_is_named_with_its_value(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*blobs())
