"""CS231n Assignment 1 under the course's names and conventions. See `docs/course.md`.

The loop versions are written out for reading. Everything else is a front on shoal's engine. As in
the course, random numbers come from NumPy's global state, so `np.random.seed` repeats a run.
"""

from typing import TYPE_CHECKING, Any

from shoal.course.data import get_CIFAR10_data, hog_and_color_features, load_CIFAR10, pca
from shoal.course.gradients import (
    eval_numerical_gradient,
    eval_numerical_gradient_array,
    grad_check_sparse,
)
from shoal.course.images import color_histogram_hsv, extract_features, hog_feature, visualize_grid
from shoal.course.knn import KNearestNeighbor
from shoal.course.layers import (
    affine_backward,
    affine_forward,
    affine_relu_backward,
    affine_relu_forward,
    dropout_backward,
    dropout_forward,
    softmax_loss,
    svm_loss,
)
from shoal.course.linear import LinearSVM, Softmax, softmax_loss_vectorized, svm_loss_vectorized
from shoal.course.loops import softmax_loss_naive, svm_loss_naive, two_layer_loss_stepwise
from shoal.course.nets import FullyConnectedNet, TwoLayerNet
from shoal.course.optim import adam, rmsprop, sgd, sgd_momentum
from shoal.course.solver import Solver
from shoal.nn.gradcheck import check_gradient
from shoal.nn.layers import (
    leaky_relu_backward,
    leaky_relu_forward,
    relu_backward,
    relu_forward,
    sigmoid_backward,
    sigmoid_forward,
)

if TYPE_CHECKING:
    from shoal.estimators import load_model, save_model

__all__ = [
    "FullyConnectedNet",
    "KNearestNeighbor",
    "LinearSVM",
    "Softmax",
    "Solver",
    "TwoLayerNet",
    "adam",
    "affine_backward",
    "affine_forward",
    "affine_relu_backward",
    "affine_relu_forward",
    "check_gradient",
    "color_histogram_hsv",
    "dropout_backward",
    "dropout_forward",
    "eval_numerical_gradient",
    "eval_numerical_gradient_array",
    "extract_features",
    "get_CIFAR10_data",
    "grad_check_sparse",
    "hog_and_color_features",
    "hog_feature",
    "leaky_relu_backward",
    "leaky_relu_forward",
    "load_CIFAR10",
    "load_model",
    "pca",
    "relu_backward",
    "relu_forward",
    "rmsprop",
    "save_model",
    "sgd",
    "sgd_momentum",
    "sigmoid_backward",
    "sigmoid_forward",
    "softmax_loss",
    "softmax_loss_naive",
    "softmax_loss_vectorized",
    "svm_loss",
    "svm_loss_naive",
    "svm_loss_vectorized",
    "two_layer_loss_stepwise",
    "visualize_grid",
]


def __getattr__(name: str) -> Any:
    """The estimators are imported when needed: scikit-learn takes longer than a `shoal check`."""
    if name not in ("load_model", "save_model"):
        raise AttributeError(f"module 'shoal.course' has no attribute {name!r}")
    from shoal import estimators

    return getattr(estimators, name)


def __dir__() -> list[str]:
    return __all__
