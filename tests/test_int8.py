import ast
import os
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import shoal
from shoal.compute.divide import IdleThreads, in_halves, thread_pool
from shoal.compute.int8 import MOST_TERMS, byte_product, encode, transposed
from shoal.compute.products import product
from shoal.compute.rounded import rounded_matmul
from shoal.compute.scaled_bytes import ScaledBytes

GRAPHS = {
    "byte_product": "(uint8[N, D] a, int8[D, H] b, uint8 zero) => (int32[N, H] out) "
    "{out = MatMulInteger (a, b, zero)}",
    "transposed": "(uint8[N, D] a) => (uint8[D, N] out) {out = Transpose (a)}",
}
sizes = st.sampled_from([1, 2, 3, 17, 64, 203])


@pytest.mark.parametrize("name", GRAPHS)
def test_each_graph_is_what_its_text_says(name):
    text = f'<ir_version: 8, opset_import: ["" : 17]> {name} {GRAPHS[name]}'
    stored = (files("shoal.compute") / f"{name}.onnx").read_bytes()
    assert onnx.load_from_string(stored) == onnx.parser.parse_model(text)


@given(sizes, sizes, sizes, st.booleans(), st.sampled_from([0, 64, 128]), st.integers(0, 99))
def test_a_product_equals_numpys_in_int64(n, d, h, short_a, zero, seed):
    rng = np.random.default_rng(seed)
    a = rng.integers(0, 128 if short_a else 256, (n, d), np.uint8)
    b = rng.integers(*((-128, 128) if short_a else (-63, 64)), (d, h), np.int8)
    assert_array_equal(byte_product(a, b, zero), (a.astype(np.int64) - zero) @ b)
    assert_array_equal(transposed(b), b.T)


@pytest.mark.parametrize(("a", "b"), [(255, 63), (255, -63), (127, 127), (127, -128)])
@pytest.mark.parametrize("rows", [1, 7])
def test_the_largest_factors_neither_saturate_nor_overflow(a, b, rows):
    left, right = np.full((rows, MOST_TERMS), a, np.uint8), np.full((MOST_TERMS, 17), b, np.int8)
    assert_array_equal(byte_product(left, right), a * b * MOST_TERMS)


@given(sizes, st.integers(-15, 30), st.integers(0, 99))
def test_codes_use_their_whole_range_and_lose_at_most_half_a_step(width, exponent, seed):
    rows = np.float32(np.random.default_rng(seed).uniform(1, 9, (4, width)) * 10.0**exponent)
    rows[1] *= -1
    codes = np.empty(rows.shape, np.uint8)
    steps = encode(rows, 63, 64, codes, 0)[:, None].astype(float)
    assert_array_equal(np.abs(codes - 64.0).max(axis=1), 63)
    assert (np.abs(steps * (codes - 64.0) - rows) <= 0.5001 * steps).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_codes_do_not_hide_a_value_that_is_not_finite(bad):
    assert not np.isfinite(encode(np.float32([[1, bad, 2]]), 63, 0, np.empty((1, 3), np.int8), 0))


def test_a_scaled_batch_multiplies_exactly_what_its_codes_can_hold():
    rng = np.random.default_rng(0)
    X, rows = rng.integers(0, 256, (300, 3000), np.uint8), rng.integers(300, size=100)
    mean = X.mean(axis=0, dtype=np.float32)
    x = (X[rows] - mean.astype(float)) * 0.02
    w, dout = (rng.choice(np.float32([-7, 0, 3, 7]), (3, n, 40)) for n in (3000, 100))
    with in_halves(IdleThreads()), thread_pool():
        batch = ScaledBytes(X, rows, mean, 0.02)
        assert_allclose(product(batch, w), x @ w, atol=0.02)
        assert_allclose(product(batch.mT, dout), x.T @ dout, atol=0.01)


def test_one_module_imports_the_runtime():
    def imports_it(path):
        nodes = ast.walk(ast.parse(path.read_text("utf-8")))
        found = [ast.unparse(n) for n in nodes if isinstance(n, ast.Import | ast.ImportFrom)]
        return any("import onnxruntime" in line or "from onnxruntime" in line for line in found)

    assert len(list(filter(imports_it, Path(shoal.__file__).parent.rglob("*.py")))) == 1


PRODUCT = """
import os, sys, time
import numpy as np
from shoal.compute.int8 import byte_product

seen = []
sys.addaudithook(
    lambda event, arguments: event == "import" and arguments[0] == "onnxruntime"
    and seen.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
)
assert byte_product(np.ones((2, 3), np.uint8), np.ones((3, 2), np.int8))[0, 0] == 3
assert seen == ["1"], seen
time.sleep(0.3)
if os.path.exists("/proc/self/fd"):
    links = [os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")]
    assert not [link for link in links if "socket:" in link], links
"""


def test_without_a_network_and_with_an_empty_home_nothing_is_written_or_sent(tmp_path):
    offline = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*offline, "true"]).returncode:
        pytest.skip("the network cannot be cut off here")
    places = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_DATA_HOME"), str(tmp_path))
    environment = places | {name: os.environ.get(name, "") for name in ("PATH", "PYTHONPATH")}
    command = [*offline, sys.executable, "-c", PRODUCT]
    subprocess.run(command, env=environment, cwd=tmp_path, stdin=subprocess.DEVNULL, check=True)
    assert not list(tmp_path.iterdir())


@given(st.tuples(*[st.integers(1, 70)] * 3), st.sampled_from("CF"), st.sampled_from("CF"))
def test_a_rounded_product_is_that_of_factors_rounded_line_by_line(shape, first, second):
    (height, inner, width), rng = shape, np.random.default_rng(0)
    a = (rng.normal(size=(height, inner)) * rng.lognormal(0, 5, (height, 1))).astype("f4", first)
    b = (rng.normal(size=(inner, width)) * rng.lognormal(0, 5, width)).astype("f4", second)
    a_steps, b_steps = np.abs(a).max(axis=1, keepdims=True) / 63, np.abs(b).max(axis=0) / 127
    expected = np.rint(a / a_steps) @ np.rint(b / b_steps)
    found = rounded_matmul(a, b) / a_steps / b_steps
    assert np.median(np.abs(found - expected)) < 0.1
    assert np.abs(found - expected).max() < 128  # a value halfway between two codes
