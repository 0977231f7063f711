"""Writing the ONNX file, once it has been run and agrees with the predictor."""

import os
from pathlib import Path

import onnx

from shoal.files import write_atomically
from shoal.predict.export.agreement import check_agreement
from shoal.predict.export.model import onnx_model
from shoal.predict.export.size import check_size
from shoal.predict.predictor import Predictor


def export(predictor: Predictor, path: Path, overwrite: bool = False) -> None:
    _check_path(path, overwrite)
    check_size(predictor)
    content = onnx_model(predictor).SerializeToString()
    onnx.checker.check_model(content)
    check_agreement(predictor, content)
    _check_path(path, overwrite)  # again, since that took seconds
    write_atomically(path, content)


def _check_path(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise ValueError(f"{path} is no name for the file; give one such as model.onnx")
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(f"{path} exists; give another name, or add --overwrite")
