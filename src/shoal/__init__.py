"""Exact, fast, readable shallow classifiers for images and embeddings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shoal.compute.limits import limit_threads as limit_threads
    from shoal.data.dataset import Dataset as Dataset
    from shoal.data.load import load_data as load_data
    from shoal.estimators import HOG as HOG
    from shoal.estimators import PCA as PCA
    from shoal.estimators import ColorHistogram as ColorHistogram
    from shoal.estimators import KNNClassifier as KNNClassifier
    from shoal.estimators import LinearClassifier as LinearClassifier
    from shoal.estimators import Model as Model
    from shoal.estimators import NetClassifier as NetClassifier
    from shoal.estimators import Patches as Patches
    from shoal.estimators import Pretrained as Pretrained
    from shoal.estimators import load_model as load_model
    from shoal.estimators import save_model as save_model
    from shoal.nn.gradcheck import check_gradient as check_gradient
    from shoal.predict.file import load_predictor as load_predictor
    from shoal.predict.predictor import Predictor as Predictor
    from shoal.tuning import Sweep as Sweep
    from shoal.workflows.audit.findings import Audit as Audit
    from shoal.workflows.audit.job import audit as audit

__version__ = "0.2.0"

# Importing scikit-learn takes a second, so each name is imported when it is first used.
_HOMES = {
    "Audit": "workflows.audit.findings",
    "ColorHistogram": "estimators",
    "Dataset": "data.dataset",
    "HOG": "estimators",
    "KNNClassifier": "estimators",
    "LinearClassifier": "estimators",
    "Model": "estimators",
    "NetClassifier": "estimators",
    "PCA": "estimators",
    "Patches": "estimators",
    "Predictor": "predict.predictor",
    "Pretrained": "estimators",
    "Sweep": "tuning",
    "audit": "workflows.audit.job",
    "check_gradient": "nn.gradcheck",
    "limit_threads": "compute.limits",
    "load_data": "data.load",
    "load_model": "estimators",
    "load_predictor": "predict.file",
    "save_model": "estimators",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shoal' has no attribute {name!r}")
    return getattr(import_module(f"shoal.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
