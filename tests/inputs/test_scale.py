"""Images on another scale are refused, and dark or bright ones on the same scale are not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from shoal import HOG, PCA, KNNClassifier, LinearClassifier, Model, NetClassifier, Sweep, save_model

COARSE = np.random.default_rng(0).integers(0, 256, (60, 3, 3, 3), np.uint8)
X = np.array([Image.fromarray(image).resize((8, 8)) for image in COARSE])
y = np.arange(60) % 2
SCALES = {
    "bytes": lambda x: x,
    "0 to 1": lambda x: x / 255,
    "standardised": lambda x: (x - 120.0) / 60,
    "centred": lambda x: x - 120.5,
    "12 bits": lambda x: x.astype(np.uint16) * 16,
    "16 bits": lambda x: x.astype(np.uint16) * 257,
}


@pytest.mark.parametrize("given", SCALES)
@pytest.mark.parametrize("trained", SCALES)
def test_only_the_scale_of_training_is_taken(trained, given):
    knn = KNNClassifier(1).fit(SCALES[trained](X), y)
    if given == trained:
        assert knn.score(SCALES[given](X), y) == 1
    else:
        with pytest.raises(ValueError, match="scale them alike"):
            knn.predict(SCALES[given](X))


@pytest.mark.parametrize("flat", [False, True], ids=["images", "flat"])
@pytest.mark.parametrize("count", [1, 60])
@pytest.mark.parametrize(
    "estimator",
    [
        KNNClassifier(),
        LinearClassifier(),
        NetClassifier(4, epochs=1),
        Model(KNNClassifier(), pca=PCA(3)),
        Sweep(KNNClassifier(), {"n_neighbors": [1, 3]}),
        PCA(2),
    ],
    ids=repr,
)
def test_every_estimator_refuses(estimator, count, flat):
    images = X.reshape(60, -1) if flat else X
    use = getattr(estimator.fit(images, y), "transform" if type(estimator) is PCA else "predict")
    for name in ("0 to 1", "standardised", "16 bits"):
        with pytest.raises(ValueError, match="scale them alike"):
            use(SCALES[name](images[:count]))


def test_so_do_features_validation_data_and_the_commands(shoal):
    with pytest.raises(ValueError, match="scale them alike"):
        HOG().fit(X).transform(X / 255)
    with pytest.raises(ValueError, match="scale them alike"):
        NetClassifier().fit(X, y, X / 255, y)
    save_model(KNNClassifier().fit(X, y), "model")
    np.savez("a.npz", x_train=X, y_train=y, x_test=X / 255, y_test=y)
    for command in (["train"], ["evaluate", "model"], ["predict", "model"]):
        status, _, err = shoal(*command, "a.npz")
        assert (status, "scale them alike" in err) == (2, True)


@given(
    st.sampled_from(list(SCALES)),
    st.integers(0, 59),
    st.sampled_from([0, 0.005, 0.02, 0.1, 0.5, 1]),
    st.booleans(),
)
def test_one_dark_or_bright_picture_is_taken(scale, number, gain, bright):
    picture = np.rint(X[[number]] * gain).astype(np.uint8)
    picture = 255 - picture if bright else picture
    assert len(KNNClassifier().fit(SCALES[scale](X), y).predict(SCALES[scale](picture))) == 1


def test_other_types_noise_and_a_whole_night_of_photos_are_taken():
    knn, noise = KNNClassifier(1).fit(X, y), np.random.default_rng(0).normal(0, 25, X.shape)
    for same in (X.astype(np.float16), X.astype(int), X.tolist(), X + noise):
        assert knn.score(same, y) == 1
    assert len(knn.predict(X // 40)) == len(knn.predict(X * 0.05)) == 60
    assert len(KNNClassifier().fit(X / 255, y).predict(X // 16 / 255)) == 60


def test_one_sound_image_does_not_hide_others_on_another_scale():
    with pytest.raises(ValueError, match="scale them alike"):
        KNNClassifier().fit(X, y).predict(np.concatenate([X[:9], X[:1] / 255]))
    with pytest.raises(ValueError, match="scale them alike"):
        KNNClassifier().fit(X / 255, y).predict(np.concatenate([X[:9] / 255, X[:1]]))


def test_narrow_ranges_far_apart_are_refused_both_ways():
    narrow, twelve = 30_000 + X.astype(np.uint16), 16 * X.astype(np.uint16)
    for trained, later in ((narrow, twelve), (twelve, narrow)):
        with pytest.raises(ValueError, match="scale them alike"):
            KNNClassifier().fit(trained, y).predict(later[:1])


def test_rows_of_a_table_may_lie_anywhere():
    rows = np.random.default_rng(0).standard_normal((60, 100))
    assert len(LinearClassifier().fit(rows, y).predict(1000 * rows + 1e5)) == 60
    scaled = (rows - rows.min(axis=0)) / np.ptp(rows, axis=0)
    outlier = np.where(np.arange(100) == 7, -0.9, scaled[:1])
    assert len(LinearClassifier().fit(scaled, y).predict(outlier)) == 1
