"""Running many training steps on a device without waiting for it in between."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from shoal.compute.arrays import Array, on_host, to_device_of

WARM_UP_STEPS = 3  # that run as usual before a step is recorded as a CUDA graph

Step = Callable[[dict[str, Array]], Array]
Steps = Callable[[list[dict[str, np.ndarray]]], Iterator[Array]]


def steps_on_device_of(x: Array, step: Step) -> Steps:
    """A function that calls `step` on each of a list of inputs. On the host, that is all it does.

    For a device it first sends the whole list there, with floats in the precision of `x`.
    """
    if on_host(x):
        return lambda inputs: map(step, inputs)
    replay = Replay(step)

    def run(inputs: list[dict[str, np.ndarray]]) -> Iterator[Array]:
        sent = {}
        for name in inputs[0]:
            values = np.stack([each[name] for each in inputs])
            sent[name] = to_device_of(x, values, x.dtype if values.dtype.kind == "f" else None)
        for i in range(len(inputs)):
            yield replay({name: values[i] for name, values in sent.items()})

    return run


class Replay:
    """Calls `step` with tensors that keep their addresses, which a CUDA graph needs.

    On CUDA the step is recorded once, and then replayed without Python in between.
    """

    def __init__(self, step: Callable[[dict[str, Any]], Any]) -> None:
        self.step, self.calls = step, 0
        self.inputs: dict[str, Any] = {}
        self.graph: Any = None
        self.output: Any = None

    def __call__(self, inputs: dict[str, Any]) -> Any:
        import torch

        self.inputs = self.inputs or {name: value.clone() for name, value in inputs.items()}
        for name, value in inputs.items():
            self.inputs[name].copy_(value)
        self.calls += 1
        if not value.is_cuda:
            return self.step(self.inputs)
        with torch.cuda.device(value.device):
            if self.calls <= WARM_UP_STEPS:  # on a side stream, as PyTorch asks
                main, side = torch.cuda.current_stream(), torch.cuda.Stream()
                side.wait_stream(main)
                with torch.cuda.stream(side):
                    self.output = self.step(self.inputs)
                main.wait_stream(side)
                return self.output.clone()
            if self.graph is None:
                self.graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
                    self.output = self.step(self.inputs)
            self.graph.replay()
            return self.output.clone()
