"""The scikit-learn classifiers, the `Model` around them, and its file."""

from shoal.estimators.knn import KNNClassifier
from shoal.estimators.model import Model
from shoal.estimators.modelfile import load_model, save_model
from shoal.estimators.nets import LinearClassifier, NetClassifier

__all__ = [
    "KNNClassifier",
    "LinearClassifier",
    "Model",
    "NetClassifier",
    "load_model",
    "save_model",
]
