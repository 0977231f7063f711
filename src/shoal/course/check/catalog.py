"""The functions that are judged, each after those that it may call."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shoal.course.check.cases import Call, Case
from shoal.course.check.knn_cases import distance_cases, distance_workload, vote_cases
from shoal.course.check.layer_cases import backward_cases, forward_cases
from shoal.course.check.loss_cases import (
    linear_loss_cases,
    linear_loss_workload,
    net_loss_cases,
    score_loss_cases,
)
from shoal.course.check.training_cases import (
    linear_predict_cases,
    linear_train_cases,
    net_start_cases,
    update_cases,
)


@dataclass(frozen=True)
class Check:
    module: str  # within cs231n
    target: str  # the function, or Class.method, as both the module and `shoal.course` call it
    make_cases: Callable[[str], Iterator[Case]]
    optional: bool = False  # some years lack it, so a package without it gets no result
    calls: tuple[str, ...] = ()  # the layers that it may call
    given: bool = False  # the starter has it, so it is not written until those layers are
    loops: str = ""  # the slow form that it should beat on the `workload`
    workload: Callable[[], tuple[Call, dict[str, Any]]] | None = None

    @property
    def name(self) -> str:
        """`Softmax` inherits the methods that the student writes in `LinearClassifier`."""
        return self.target.removeprefix(f"{KNN}.").replace("Softmax.", "LinearClassifier.")

    @property
    def file(self) -> str:
        return self.module.replace(".", "/") + ".py"

    @property
    def forward(self) -> str | None:
        """The function whose cache this one takes."""
        return self.name.replace("backward", "forward") if "backward" in self.name else None

    @cached_property
    def cases(self) -> list[Case]:
        return list(self.make_cases(self.target))


def _linear_losses(module: str, kind: str, optional: bool) -> list[Check]:
    naive = Check(module, f"{kind}_loss_naive", linear_loss_cases, optional)
    vectorised = Check(
        module,
        f"{kind}_loss_vectorized",
        linear_loss_cases,
        optional,
        calls=(f"{kind}_loss", "affine_forward", "affine_backward"),
        loops=naive.target,
        workload=linear_loss_workload,
    )
    return [naive, vectorised]


KNN = "KNearestNeighbor"
_KNN_FILE, _LINEAR_FILE = "classifiers.k_nearest_neighbor", "classifiers.linear_classifier"
_NET_FILE = "classifiers.fc_net"
_FORWARD = ("affine_forward", "relu_forward")
_LAYERS = (*_FORWARD, "affine_backward", "relu_backward")
_NET_PARTS = (*_LAYERS, "affine_relu_forward", "affine_relu_backward", "softmax_loss")

CHECKS = [
    Check(_KNN_FILE, f"{KNN}.compute_distances_two_loops", distance_cases),
    Check(_KNN_FILE, f"{KNN}.compute_distances_one_loop", distance_cases),
    Check(
        _KNN_FILE,
        f"{KNN}.compute_distances_no_loops",
        distance_cases,
        loops=f"{KNN}.compute_distances_two_loops",
        workload=distance_workload,
    ),
    Check(_KNN_FILE, f"{KNN}.predict_labels", vote_cases),
    Check("layers", "affine_forward", forward_cases),
    Check("layers", "affine_backward", backward_cases),
    Check("layers", "relu_forward", forward_cases),
    Check("layers", "relu_backward", backward_cases),
    Check("layers", "svm_loss", score_loss_cases, optional=True),
    Check("layers", "softmax_loss", score_loss_cases),
    Check("layer_utils", "affine_relu_forward", forward_cases, calls=_FORWARD, given=True),
    Check("layer_utils", "affine_relu_backward", backward_cases, calls=_LAYERS, given=True),
    *_linear_losses("classifiers.linear_svm", "svm", optional=True),
    *_linear_losses("classifiers.softmax", "softmax", optional=False),
    Check(_LINEAR_FILE, "Softmax.train", linear_train_cases),
    Check(_LINEAR_FILE, "Softmax.predict", linear_predict_cases),
    Check(_NET_FILE, "TwoLayerNet.__init__", net_start_cases),
    Check(_NET_FILE, "TwoLayerNet.loss", net_loss_cases, calls=_NET_PARTS),
    Check(_NET_FILE, "FullyConnectedNet.__init__", net_start_cases, optional=True),
    Check(_NET_FILE, "FullyConnectedNet.loss", net_loss_cases, optional=True, calls=_NET_PARTS),
    Check("optim", "sgd", update_cases),
    Check("optim", "sgd_momentum", update_cases, optional=True),
    Check("optim", "rmsprop", update_cases, optional=True),
    Check("optim", "adam", update_cases, optional=True),
]
