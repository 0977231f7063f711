"""The ONNX graph of DINOv2 beside transformers, on a tiny model with random weights."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file

from shoal.compute.runtime import session
from shoal.features.dinov2 import build_model

transformers = pytest.importorskip("transformers", reason="needs the [pretrained] extra")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

MEAN, STD, HEADS = (0.5, 0.4, 0.3), (0.2, 0.3, 0.4), 4


@pytest.fixture(scope="module")
def oracle(torch):
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=2, num_attention_heads=HEADS, image_size=70
    )
    model = transformers.Dinov2Model(config).eval().requires_grad_(False)
    for weights in model.parameters():  # so that no gain is 1, and no bias is 0
        weights += 0.2 * torch.randn_like(weights)
    return model


@pytest.fixture(scope="module")
def weights(oracle, tmp_path_factory):
    oracle.save_pretrained(folder := tmp_path_factory.mktemp("dinov2"))
    return load_file(folder / "model.safetensors")


def images(size):
    return np.random.default_rng(size).integers(0, 256, (4, size, size, 3), np.uint8)


def run(model, X):
    return session(model.SerializeToString()).run(["embeddings"], {"images": X})[0]


def pooled(oracle, X, torch):
    pixels = torch.tensor((X / 255 - MEAN) / STD).float().permute(0, 3, 1, 2)
    return oracle(pixels).pooler_output.numpy()


@pytest.mark.parametrize("size", [16, 42, 50, 70, 112, 462])
def test_in_floats_it_is_the_model_at_any_size(oracle, weights, torch, size):
    model, X = build_model(weights, size, HEADS, MEAN, STD, rounded=False), images(size)
    assert_allclose(run(model, X), pooled(oracle, X, torch), atol=1e-4)


def test_in_bytes_it_is_nearly_the_model(oracle, weights, torch):
    found = run(build_model(weights, 42, HEADS, MEAN, STD), images(42))
    expected = pooled(oracle, images(42), torch)
    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)


def test_an_embedding_does_not_depend_on_the_rest_of_its_batch(weights):
    model, X = build_model(weights, 42, HEADS, MEAN, STD), images(42)
    X[1] //= 16
    assert_array_equal(run(model, X), np.vstack([run(model, x[None]) for x in X]))


def test_its_operators_are_standard_and_its_weights_cannot_saturate(weights):
    model = build_model(weights, 42, HEADS, MEAN, STD)
    onnx.checker.check_model(model, full_check=True)
    body = onnx.helper.get_node_attr_value(model.graph.node[0], "body")
    assert {node.domain for node in body.node} == {""}
    constants = map(onnx.numpy_helper.to_array, body.initializer)
    peaks = [np.abs(each.astype(int)).max() for each in constants if each.dtype == np.int8]
    assert peaks == [63] * 8
