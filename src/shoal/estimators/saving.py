"""Estimators to and from the model file, which holds their predictor and their settings."""

import os
from numbers import Integral
from typing import Any, Protocol, runtime_checkable

import numpy as np
from sklearn.base import BaseEstimator

from shoal.estimators.base import Classifier
from shoal.estimators.features import HOG, ColorHistogram, Patches, Pretrained
from shoal.estimators.knn import KNNClassifier
from shoal.estimators.model import Model
from shoal.estimators.nets import LinearClassifier, NetClassifier
from shoal.estimators.pca import PCA
from shoal.predict.file import read_model, too_new, write_model

_CLASSIFIERS = (Model, KNNClassifier, LinearClassifier, NetClassifier)
_TRANSFORMERS = (PCA, HOG, ColorHistogram, Patches, Pretrained)
ESTIMATORS = {kind.__name__: kind for kind in (*_CLASSIFIERS, *_TRANSFORMERS)}


@runtime_checkable
class Convertible(Protocol):
    """A model of another shape, such as the course's."""

    def to_model(self) -> Model: ...


def save_model(model: Model | Classifier | Convertible, path: str | os.PathLike[str]) -> None:
    """Write a fitted model or classifier. An earlier file is replaced whole, or not at all."""
    model = getattr(model, "best_estimator_", model)  # of a Sweep
    model = Model.around(model.to_model() if isinstance(model, Convertible) else model)
    write_model(model.predictor(), _described(model), path)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model that `save_model` or `shoal train` wrote: its file, or the run's folder."""
    predictor, settings = read_model(path)
    try:
        return _built(settings).set_fitted(predictor)
    except (KeyError, TypeError) as error:
        raise too_new(path, error) from error


def _described(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    if isinstance(value, dict):  # of class weights, whose keys may be any labels
        return {"labels": np.array(list(value)), "weights": list(value.values())}
    if not isinstance(value, BaseEstimator):
        return value
    if ESTIMATORS.get(type(value).__name__) is not type(value):
        raise TypeError(f"a model file cannot hold a {type(value).__name__}")
    settings = {name: _described(each) for name, each in value.get_params(deep=False).items()}
    settings.pop("device", None)  # so that it loads on the CPU
    if settings.get("precision") == "bfloat16":
        del settings["precision"]
    if not isinstance(settings.get("random_state", 0), Integral):
        settings["random_state"] = None
    return {"estimator": type(value).__name__, "settings": settings}


def _built(value: Any) -> Any:
    if isinstance(value, dict) and "labels" in value:
        return dict(zip(value["labels"].tolist(), value["weights"], strict=True))
    if isinstance(value, dict):
        settings = {name: _built(each) for name, each in value["settings"].items()}
        return ESTIMATORS[value["estimator"]](**settings)
    return tuple(map(_built, value)) if isinstance(value, tuple) else value
