"""What every estimator promises."""

import numpy as np
import pandas as pd
import pytest
from helpers import blobs
from numpy.testing import assert_array_equal
from sklearn import config_context, datasets
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from shoal import (
    HOG,
    PCA,
    ColorHistogram,
    KNNClassifier,
    LinearClassifier,
    Model,
    NetClassifier,
    Patches,
    Sweep,
    load_model,
    save_model,
)

CLASSIFIERS = [KNNClassifier(), LinearClassifier(), LinearClassifier("svm"), NetClassifier(32)]
each_classifier = pytest.mark.parametrize("classifier", CLASSIFIERS, ids=repr)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [*CLASSIFIERS, PCA(), PCA(2, whiten=True), Model(KNNClassifier(), pca=PCA())],
    expected_failed_checks=lambda estimator: {
        "check_sample_weight_equivalence_on_dense_data": "it wants the same fit to seven digits"
    },
)
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@each_classifier
def test_images_work_in_a_pipeline_under_cross_validation(classifier, digits):
    pipeline = make_pipeline(PCA(30), classifier)
    assert cross_val_score(pipeline, digits.X_train, digits.y_train, cv=3).mean() > 0.85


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


@pytest.mark.parametrize("estimator", [*CLASSIFIERS, PCA(2), Model(KNNClassifier())], ids=repr)
def test_column_names_are_checked_as_scikit_learn_checks_them(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "features", [HOG(2), ColorHistogram(), Patches(4, size=3), PCA(3)], ids=repr
)
def test_features_have_names_and_come_as_a_data_frame_on_request(features, digits):
    plain = clone(features).fit_transform(digits.X_test)
    frame = clone(features).set_output(transform="pandas").fit_transform(digits.X_test)
    assert_array_equal(frame, plain)
    assert frame.columns[1] == f"{type(features).__name__.lower()}1"


def test_pandas_output_everywhere_does_not_disturb_a_model(digits):
    model = Model(KNNClassifier(), features=HOG(2), pca=PCA(9))
    expected = clone(model).fit(digits.X_test, digits.y_test).predict_proba(digits.X_train)
    with config_context(transform_output="pandas"):
        found = model.fit(digits.X_test, digits.y_test).predict_proba(digits.X_train)
    assert_array_equal(found, expected)


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_seed_may_be_none_or_a_generator(make, digits, tmp_path):
    def scores(state):
        steps = {
            "features": Patches(4, size=3, random_state=state),
            "pca": PCA(5, random_state=state),
        }
        model = Model(NetClassifier(8, epochs=1, random_state=state), **steps)
        save_model(model.fit(digits.X_test, digits.y_test), tmp_path / "m")
        return load_model(tmp_path / "m").decision_function(digits.X_test)

    assert_array_equal(scores(make(1)), scores(make(1)))
    assert not np.allclose(scores(make(1)), scores(make(2)))
    assert not np.allclose(scores(None), scores(None))


@pytest.mark.parametrize(
    "estimator",
    [*CLASSIFIERS, PCA(2), Model(KNNClassifier(), pca=PCA(2)), Sweep(KNNClassifier(), {})],
    ids=repr,
)
def test_a_new_fit_keeps_nothing_of_an_earlier_one_even_if_it_fails(estimator):
    X, y = blobs()
    used = clone(estimator).fit(pd.DataFrame(X[:, :4], columns=list("abcd")), y + 5).fit(X, y)
    method = "transform" if isinstance(estimator, PCA) else "predict"
    assert_array_equal(getattr(used, method)(X), getattr(clone(estimator).fit(X, y), method)(X))
    assert not hasattr(used, "feature_names_in_")
    with pytest.raises(ValueError, match="NaN"):
        used.fit(X * np.nan, y)
    with pytest.raises(NotFittedError):
        getattr(used, method)(X)
