"""ONNX Runtime, which no other module imports, with its telemetry switched off."""

import os
from typing import Any


def session(model: bytes) -> Any:
    """An `InferenceSession` for a serialised model.

    It runs on the thread that calls it, and several threads may call it at once.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library starts
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for Windows' own tracing, which ignores the variable
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
