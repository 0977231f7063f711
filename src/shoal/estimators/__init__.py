"""The scikit-learn classes: settings in front, and a `Predictor` or a fitted step behind."""

from shoal.estimators.features import HOG, ColorHistogram, Patches, Pretrained
from shoal.estimators.knn import KNNClassifier
from shoal.estimators.model import Model
from shoal.estimators.nets import LinearClassifier, NetClassifier
from shoal.estimators.pca import PCA
from shoal.estimators.saving import load_model, save_model

__all__ = [
    "HOG",
    "PCA",
    "ColorHistogram",
    "KNNClassifier",
    "LinearClassifier",
    "Model",
    "NetClassifier",
    "Patches",
    "Pretrained",
    "load_model",
    "save_model",
]
