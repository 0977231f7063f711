"""The course's `save`, `load` and checkpoints, as safetensors files in place of its pickles."""

import os
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from shoal.course.stacks import Params
from shoal.features.scaling import Scaler
from shoal.files import write_atomically
from shoal.predict.classifiers import FittedNet
from shoal.predict.file import load_predictor
from shoal.predict.predictor import Predictor

if TYPE_CHECKING:
    from shoal.estimators import Model


class Saveable(ABC):
    """`save` and `load`, for the linear classifiers and the nets."""

    def save(self, fname: str | os.PathLike[str]) -> None:
        """Write shoal's model file at the path `fname`, whatever its ending."""
        from shoal.estimators import save_model

        save_model(self, fname)
        print(f"{fname} saved.")

    def load(self, fname: str | os.PathLike[str]) -> bool:
        """Take the parameters that `save` wrote. As in the course, False if there is no file."""
        if not Path(fname).exists():
            print(f"{fname} not available.")
            return False
        params = _plain_params(load_predictor(fname))
        if params is None or not self._take_params(params):
            raise ValueError(
                f"{fname} holds another kind of model than a {type(self).__name__}; "
                "open it with load_model"
            )
        print(f"{fname} loaded.")
        return True

    @abstractmethod
    def to_model(self) -> Model: ...

    @abstractmethod
    def _take_params(self, params: Params) -> bool:
        """Use a network's `params` from now on; or change nothing, and return False."""


def _plain_params(predictor: Predictor) -> Params | None:
    """Copies of a ReLU network's parameters, if they apply to the input as it is."""
    net = predictor.classifier
    if not isinstance(net, FittedNet) or net.activation != "relu":
        return None
    for step in predictor.steps:
        if not isinstance(step, Scaler) or np.any(step.mean != 0) or np.any(step.scale != 1):
            return None
    if predictor.classes.tolist() != list(range(len(predictor.classes))):
        return None
    return {name: value.copy() for name, value in net.params.items()}


def write_checkpoint(model: Any, history: dict[str, np.ndarray], path: Path) -> None:
    """A model file with its `history`; for a model that is not shoal's, only the named arrays."""
    if isinstance(model, Saveable):
        from shoal.estimators import save_model

        saved = model.to_model()
        predictor = saved.predictor()
        assert isinstance(predictor.classifier, FittedNet)
        net = replace(predictor.classifier, history=history)
        save_model(saved.set_fitted(replace(predictor, classifier=net)), path)
    else:
        arrays = {name: np.array(value, order="C") for name, value in model.params.items()}
        arrays |= {f"history.{name}": curve for name, curve in history.items()}
        write_atomically(path, safetensors.numpy.save(arrays))
