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

    def __init__(self, step: Step) -> None:
        self.step, self.warm_ups = step, 0
        self.inputs: dict[str, Array] = {}
        self.stream: Any = None
        self.graph: Any = None
        self.output: Array = None

    def __call__(self, inputs: dict[str, Array]) -> Array:
        self.inputs = self.inputs or {name: value.clone() for name, value in inputs.items()}
        for name, value in inputs.items():
            self.inputs[name].copy_(value)
        device = next(iter(inputs.values())).device
        return self._on_cuda(device) if device.type == "cuda" else self.step(self.inputs)

    def _on_cuda(self, device: Any) -> Array:
        from torch import cuda

        with cuda.device(device):
            if self.stream is None:  # PyTorch's own for recording is on the first card it met
                self.stream = cuda.Stream(device)
            if self.warm_ups < WARM_UP_STEPS:
                self.warm_ups += 1
                self.stream.wait_stream(cuda.current_stream())
                with cuda.stream(self.stream):
                    self.output = self.step(self.inputs)
                cuda.current_stream().wait_stream(self.stream)
                return self.output.clone()
            if self.graph is None:
                self.graph = cuda.CUDAGraph()
                with cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                    self.output = self.step(self.inputs)
            self.graph.replay()
            return self.output.clone()
