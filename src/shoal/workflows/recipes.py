"""What `shoal train` tries. A recipe depends on the data's size and shape, never on its name."""

from dataclasses import dataclass
from typing import Any

from shoal.estimators import KNNClassifier, LinearClassifier, Model, NetClassifier
from shoal.features import PCA

MODELS = ("knn", "softmax", "svm", "net")


@dataclass(frozen=True)
class Recipe:
    model: str
    features: str
    estimator: Model
    grid: dict[str, Any]


def plain(model: str, seed: int) -> Model:
    """A classifier with its default settings."""
    if model == "knn":
        return Model(KNNClassifier())
    if model == "net":
        return Model(NetClassifier(random_state=seed))
    return Model(LinearClassifier(model, random_state=seed))


def recipe(model: str, shape: tuple[int, ...], width: int, seed: int) -> Recipe:
    estimator = plain(model, seed)
    grid: dict[str, Any]
    if model == "knn":
        ks = [k for k in (1, 3, 5, 10, 20, 50) if k == 1 or k <= shape[0] // 4]
        grid = {"n_neighbors": ks, "metric": ["l2", "cosine"], "weights": ["uniform", "distance"]}
        return Recipe(model, "pixels", estimator, grid)
    if width > 512 and len(shape) > 2:
        pca = PCA(min(256, shape[0] // 2), whiten=0.6, random_state=seed)
        estimator.set_params(pca=pca, classifier__scaling="global")
    if model == "net":
        estimator.set_params(classifier__hidden=(512,), classifier__dropout=0.2)
        grid = {"learning_rate": [3e-3, 1e-2], "reg": [0.1, 0.5]}
    else:
        grid = {"learning_rate": [3e-3, 1e-2, 3e-2], "reg": [0.01, 0.1, 1.0]}
    return Recipe(model, "pixels", estimator, grid)
