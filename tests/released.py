"""What the files in `fixtures/release-*` were made from. None of it may change.

The data is plain arithmetic, so that no library's random numbers can alter it.
"""

import numpy as np
import pandas as pd
from PIL import Image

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
)

LABELS = np.arange(60) % 3
NAMES = np.array(["red", "green", "blue"])[LABELS]
NOISE = np.arange(60 * 108).reshape(60, 6, 6, 3) ** 2 % 97
IMAGES = (NOISE + 50 * np.eye(3)[LABELS, None, None]).astype(np.uint8)
VECTORS = NOISE.reshape(60, -1)[:, :5] / 32 + np.eye(3, 5)[LABELS]
PHOTOS = (
    (np.arange(60 * 108).reshape(60, 6, 6, 3) ** 2 % 193).astype(np.uint8).repeat(3, 1).repeat(3, 2)
)
EMBEDDINGS = (
    np.sin(np.outer(np.arange(1, 61), np.arange(1, 257)))
    + np.cos(np.outer(LABELS + 1, np.arange(256)))
).astype(np.float32)
FRAME = pd.DataFrame(VECTORS, columns=list("abcde"))
TUNE = "tune", "table.csv", "--label", "kind", "--grid", "hidden=2,4", "--grid", "epochs=20"


def models():
    """By file name: an estimator, its rows and its labels."""
    net = NetClassifier((4, 3), activation="gelu", batch_norm=True, dropout=0.1, epochs=20)
    small = NetClassifier(3, epochs=20)
    return {
        "knn": (KNNClassifier(3, metric="l1", weights="distance"), IMAGES, NAMES),
        "knn-cosine": (KNNClassifier(metric="cosine", weights="exp"), VECTORS, LABELS - 1),
        "softmax": (LinearClassifier(), FRAME, NAMES.astype(object)),
        "svm": (LinearClassifier("svm", epochs=20), VECTORS.astype(np.float16), LABELS > 0),
        "net": (net, IMAGES / 255, NAMES),
        "pca": (Model(small, pca=PCA(4, whiten=0.5), flip=True, shift=1), IMAGES, NAMES),
        "hog": (Model(LinearClassifier(), features=HOG(2, orientations=3)), IMAGES[..., 0], NAMES),
        "colors": (Model(KNNClassifier(), features=ColorHistogram(4, cells=2)), IMAGES, NAMES),
        "patches": (Model(small, features=Patches(4, size=3, cells=2), flip=True), IMAGES, NAMES),
        "side-by-side": (
            Model(small, features=[HOG(1), ColorHistogram(cells=1)], pca=PCA(5), flip=True),
            IMAGES,
            NAMES,
        ),
    }


def models_since_0_2():
    """The same, for what format version 2 added."""
    shared = NetClassifier((4, 3), windows=(1, 2), batch_norm=True, epochs=20)
    weighted = KNNClassifier(class_weight={"red": 3}, scaling="standard")
    return {
        "shared": (Model(shared, features=Patches(4, size=3, cells=3)), IMAGES, NAMES),
        "knn-weighted": (weighted, FRAME, NAMES),
    }


def sweeps():
    """By the name of its log, which stops half-way: a sweep and its data."""
    net = NetClassifier(epochs=45)
    grid = {"hidden": [2, 4], "learning_rate": [0.001, 0.01]}
    halves = VECTORS.astype(np.float16)
    return {
        "halving.jsonl": (
            Sweep(Model(net, pca=PCA(4)), grid, halving=True, n_jobs=1),
            (IMAGES[:39], NAMES[:39], IMAGES[39:], NAMES[39:]),
        ),
        "folds.jsonl": (Sweep(net, grid, cv=3, n_jobs=1), (halves, LABELS)),
    }


def write_table(path):
    FRAME.assign(kind=NAMES).to_csv(path, index=False)


def write_folder(root, images=IMAGES):
    for number, (image, name) in enumerate(zip(images, NAMES, strict=True)):
        (root / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / name / f"{number}.png")
