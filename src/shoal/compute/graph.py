"""Writing an ONNX graph of standard operators, a node at a time."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

OPSET, IR_VERSION = 18, 8


class Graph:
    """Collects nodes and constants. A tensor is known by its name, which starts with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._names = (f"{prefix}_{i}" for i in count())

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.outputs(1, kind, *inputs, **attributes)[0]

    def outputs(self, number: int, kind: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node. Each input is a tensor's name, or the value of a constant."""
        given = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        names = [next(self._names) for _ in range(number)]
        self.nodes.append(helper.make_node(kind, given, names, **attributes))
        return names

    def constant(self, value: Any) -> str:
        """Doubles become float32."""
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, next(self._names)))
        return self.constants[-1].name

    def cast(self, x: Any, dtype: type) -> str:
        return self.op("Cast", x, to=_element_type(dtype))

    def length(self, x: str, axis: int) -> str:
        """Of one axis, as an int64 tensor (1,)."""
        return self.op("Shape", x, start=axis, end=axis + 1)

    def for_each_row(self, x: str, function: Callable[[Graph, str], str]) -> str:
        """Stack what `function` adds to a graph for one float32 row."""
        body, row = Graph(next(self._names)), next(self._names)
        result = function(body, row)
        ends = [tensor(row, np.float32)], [tensor(result, np.float32)]
        inner = helper.make_graph(body.nodes, row, *ends, body.constants)
        return self.op("Scan", x, body=inner, num_scan_inputs=1)

    def call(self, model: onnx.ModelProto, x: str) -> str:
        """Take in a model of one input and one output."""
        inner = compose.add_prefix_graph(model.graph, f"{next(self._names)}_")
        self.name(x, inner.input[0].name)
        self.nodes += inner.node
        self.constants += inner.initializer
        return inner.output[0].name

    def name(self, x: str, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [x], [name]))

    def model(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, "shoal", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def tensor(name: str, dtype: type, shape: Sequence[int | str] | None = None) -> onnx.ValueInfoProto:
    """An input or an output. A length may be a name, such as "N"."""
    return helper.make_tensor_value_info(name, _element_type(dtype), shape)


def _element_type(dtype: type) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
