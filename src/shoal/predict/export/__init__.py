"""A predictor as one ONNX file of standard operators. See `docs/shipping.md`.

Each step, kind of features and layer has one function that adds it to a `Graph`, and a line in the
table below those functions.
"""
