"""The PyTorch path against NumPy's results: on CPU tensors always, and on each card there is."""

import json
import subprocess
import sys
from dataclasses import replace
from unittest.mock import MagicMock

import numpy as np
import pytest
from helpers import blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from shoal import (
    PCA,
    KNNClassifier,
    LinearClassifier,
    Model,
    NetClassifier,
    Patches,
    Sweep,
    save_model,
)
from shoal.compute import devices, replay
from shoal.compute.products import products_in
from shoal.neighbors.search import Index
from shoal.workflows import recipes


@pytest.fixture(params=["torch", "cuda", "mps"])
def device(request, torch):
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if not present.get(request.param, True):
        pytest.skip(f"needs a {request.param} device")
    return request.param


SMOOTH = {"activation": "gelu", "dropout": 0.2, "label_smoothing": 0.1, "epochs": 3}
MODELS = [
    Model(LinearClassifier("svm", epochs=1, optimizer="sgd")),
    Model(NetClassifier((32, 16), batch_norm=True, mixup=0.4, **SMOOTH), flip=True),
    Model(NetClassifier(32, **SMOOTH), pca=PCA(20), flip=True, shift=1, crop=0.3),
    Model(NetClassifier(32, **SMOOTH), features=Patches(8, size=3, cells=2), flip=True),
    Model(NetClassifier((8, 8), windows=(1, 3), batch_norm=True, batch_size=128, **SMOOTH)),
    Model(NetClassifier(8, windows=2, **SMOOTH), features=Patches(16, size=3, cells=3)),
]


@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_training_follows_numpys_step_for_step(device, model, digits, monkeypatch):
    for module in ("estimators.gradient", "features.patches"):
        monkeypatch.setattr(f"shoal.{module}.bytes_are_faster", lambda: False)
    split = digits.X_train, digits.y_train, digits.X_test, digits.y_test
    ours, expected = (clone(model).on(d).fit(*split).classifier_.history_ for d in (device, "cpu"))
    assert_allclose(ours["loss"], expected["loss"], rtol=2e-3)
    assert_allclose(ours["val_accuracy"], expected["val_accuracy"], atol=0.015)


def test_float64_with_a_large_offset_keeps_its_precision(device):
    X, y = blobs()
    assert LinearClassifier(device=device).fit(X + 1e9, y).score(X + 1e9, y) > 0.95


def test_a_sweep_uploads_its_data_once_as_bytes_and_scores_as_on_the_cpu(
    device, digits, torch, monkeypatch
):
    uploads, tensor = [], torch.tensor
    monkeypatch.setattr(
        torch, "tensor", lambda a, **k: uploads.append((a.dtype, a.size)) or tensor(a, **k)
    )
    grid = {"hidden": [16, 32], "learning_rate": [1e-3, 1e-2], "reg": [0, 1]}
    ours, expected = (
        Sweep(NetClassifier(device=d, **SMOOTH), grid, cv=3, halving=True).fit(
            digits.X_train, digits.y_train
        )
        for d in (device, "cpu")
    )
    assert_allclose(
        *(sweep.cv_results_["mean_test_score"] for sweep in (ours, expected)), atol=0.01
    )
    assert [dtype for dtype, size in uploads if size == digits.X_train.size] == [np.uint8]


def test_pca_and_patch_features_match(device):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((4000, 1000)) / np.arange(1, 1001)).astype(np.float32)
    assert_allclose(PCA(8, device=device).fit_transform(X), PCA(8).fit_transform(X), atol=1e-3)
    images = rng.integers(0, 256, (9, 40, 12, 3), np.uint8)
    assert_allclose(
        *(Patches(8, device=d).fit_transform(images) ** 2 for d in (device, "cpu")), atol=1e-3
    )


@pytest.mark.parametrize("metric", ["l2", "l1", "cosine"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize(("levels", "width"), [(2, 3), (3, 21), (256, 300)])
def test_neighbours_are_exactly_the_cpus_ties_included(device, metric, dtype, levels, width):
    X = np.random.default_rng(0).integers(0, levels, (700, width)).astype(dtype)
    ours, expected = (
        KNNClassifier(7, metric=metric, device=d)
        .fit(X[:601], np.arange(601) % 2)
        .kneighbors(X[590:])
        for d in (device, "cpu")
    )
    assert_array_equal(ours, expected)


def test_rows_go_to_the_device_once_and_searches_stay_exact(device, torch, monkeypatch):
    X = np.random.default_rng(0).integers(0, 256, (300, 40), np.uint8)
    y, queries = np.arange(300) % 2, X[:20] // 2
    expected = KNNClassifier().fit(X, y).kneighbors(queries)
    sizes, tensor = [], torch.tensor
    monkeypatch.setattr(torch, "tensor", lambda a, **k: sizes.append(a.size) or tensor(a, **k))
    knn = KNNClassifier(device=device).fit(X, y)
    assert_array_equal(knn.kneighbors(queries), expected)
    X[:] = 0  # which must not set the host's rows against the device's
    assert_array_equal(knn.kneighbors(queries), expected)
    assert sizes.count(X.size) == 1


def callers_autocast(torch, device):
    kind = devices.torch_device(device).type
    return torch.autocast(kind, torch.float16 if kind == "mps" else torch.bfloat16)


def assert_close_rows_are_found_exactly(device):
    """In two tight clusters, whose distances are lost if a product is rounded."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2, 64))[np.arange(900) % 2] + rng.normal(0, 0.02, (900, 64))
    X = X.astype(np.float32)
    found, expected = (Index(X[:700], "l2", d).search(X[700:], 5) for d in (device, "cpu"))
    assert_array_equal(found, expected)


def test_neighbours_stay_exact_inside_a_callers_autocast(device, torch):
    with callers_autocast(torch, device):
        assert_close_rows_are_found_exactly(device)


def test_neighbours_stay_exact_when_a_caller_lowers_float32s_precision(device, torch):
    torch.set_float32_matmul_precision("medium")
    try:
        assert_close_rows_are_found_exactly(device)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(("backend", "precision"), [("cuda", "tf32"), ("mkldnn", "bf16")])
def test_neighbours_stay_exact_when_a_caller_lowers_one_backends_precision(
    device, torch, backend, precision
):
    matmul = getattr(torch.backends, backend).matmul
    before, matmul.fp32_precision = matmul.fp32_precision, precision
    try:
        assert_close_rows_are_found_exactly(device)
    finally:
        matmul.fp32_precision = before


@pytest.mark.parametrize(
    "model",
    [
        Model(LinearClassifier(), features=Patches(8, size=3, cells=2), pca=PCA(20)),
        Model(NetClassifier(16, epochs=2)),
    ],
    ids=["linear", "net"],
)
def test_a_callers_autocast_changes_no_model(device, model, digits, torch):
    def scores():
        split = digits.X_train[:300], digits.y_train[:300], digits.X_test, digits.y_test
        return clone(model).on(device).fit(*split).predict_proba(digits.X_test)

    with callers_autocast(torch, device):
        inside = scores()
    assert_allclose(inside, scores(), atol=1e-5)


def test_a_callers_autocast_changes_no_iterated_pca(device, torch):
    X = np.random.default_rng(0).standard_normal((2000, 1000), np.float32)
    with callers_autocast(torch, device):
        inside = PCA(4, device=device).fit_transform(X)
    assert_allclose(inside, PCA(4, device=device).fit_transform(X), atol=1e-4)


def test_float32_on_mps_warns_of_nothing(torch, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    with products_in("float32", "mps"):
        assert not torch.is_autocast_enabled("mps")
        assert torch.get_autocast_dtype("mps") == torch.float16  # which every Mac has


def test_l1_on_mps_is_searched_on_the_host(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    X = np.random.default_rng(0).random((200, 40))
    assert_array_equal(*(Index(X, "l1", d).search(X[:9], 3) for d in ("mps", "cpu")))


@pytest.mark.parametrize(("capability", "new"), [((6, 0), False), ((7, 5), False), ((8, 0), True)])
def test_only_newer_cards_take_an_int8_product(torch, monkeypatch, capability, new):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(devices, "torch_device", lambda _: torch.device("cpu"))
    monkeypatch.setattr(torch, "_int_mm", int_mm := MagicMock(wraps=torch._int_mm))
    X = np.random.default_rng(0).integers(0, 256, (200, 40), np.uint8)
    assert_array_equal(*(Index(X, "l2", d).search(X[:9], 3) for d in ("cuda", "cpu")))
    assert int_mm.called == new


def test_each_cards_step_is_recorded_once_on_a_stream_of_that_card(torch, monkeypatch):
    monkeypatch.setattr(torch, "cuda", cuda := MagicMock())
    cuda.Stream = lambda device: MagicMock(device=device)
    for card in map(torch.device, ("cuda:0", "cuda:1")):
        run = replay.Replay(step := MagicMock())
        for _ in range(9):
            run({"rows": MagicMock(device=card)})
        assert step.call_count == replay.WARM_UP_STEPS + 1
        assert cuda.graph.call_args.kwargs["stream"].device == card


def test_bfloat16_rounds_the_products_and_keeps_float32_weights(device, digits):
    if device == "mps":
        pytest.skip("bfloat16 is for CUDA")
    half, full = (
        NetClassifier(device=device, precision=precision, **SMOOTH).fit(
            digits.X_train, digits.y_train
        )
        for precision in ("bfloat16", "float32")
    )
    assert 1e-5 < np.abs(half.history_["loss"] - full.history_["loss"]).max() < 0.05
    assert half.params_["W1"].dtype == np.float32


@pytest.mark.parametrize("steps", [{"shift": 1}, {"flip": True}, {"crop": 0.1, "flip": True}])
def test_bfloat16_works_with_a_pca_augmentation_and_validation(device, digits, steps):
    if device == "mps":
        pytest.skip("bfloat16 is for CUDA")
    model = Model(NetClassifier(64, precision="bfloat16"), pca=PCA(30), **steps).on(device)
    model.fit(digits.X_train, digits.y_train, digits.X_test, digits.y_test)
    validated = model.classifier_.history_["val_accuracy"].max()
    assert model.score(digits.X_test, digits.y_test) == pytest.approx(validated, abs=0.02)
    assert validated > 0.7


def test_a_model_from_any_device_predicts_with_numpy_alone(device, digits, tmp_path):
    model = Model(KNNClassifier(), features=Patches(8, size=3), pca=PCA(20)).on(device)
    save_model(model.fit(digits.X_train, digits.y_train), tmp_path / "m")
    code = (
        "import sys, shoal; "
        "print(shoal.load_model(sys.argv[1]).predict(shoal.load_data().X_test[:20])"
        ".tolist(), 'torch' in sys.modules)"
    )
    out = subprocess.check_output([sys.executable, "-c", code, tmp_path / "m"], text=True)
    assert out.strip() == f"{model.predict(digits.X_test[:20]).tolist()} False"


def test_the_command_takes_a_device_and_a_larger_thorough_recipe(device, shoal, monkeypatch):
    monkeypatch.setattr(
        recipes,
        "GPU_NET",
        replace(recipes.GPU_NET, hidden=(64, 64), epochs=10, rate=0.01, crop=0.1),
    )
    command = "train", "--device", device, "--features", "pixels", "--json"
    results = json.loads(shoal(*command)[1])["results"]
    assert all(r["test_accuracy"] > 0.94 and r["params"]["device"] == device for r in results)
    (result,) = json.loads(shoal(*command, "--model", "net", "--effort", "thorough")[1])["results"]
    assert {"mixup", "crop"} <= result["params"].keys()
    assert result["test_accuracy"] > 0.8


def test_data_that_does_not_fit_is_refused_before_training(torch, monkeypatch):
    monkeypatch.setattr(devices, "free_bytes", lambda device: 2**21)
    with pytest.raises(ValueError, match=r"the data needs .* GB free"):
        LinearClassifier(device="torch").fit(np.zeros((9000, 300), np.uint8), np.arange(9000) % 2)


def test_a_missing_card_or_extra_is_one_line_that_says_what_to_do(torch, shoal, monkeypatch):
    status, _, err = shoal("train", "--device", "cuda:99")
    assert (status, err.count("\n"), "use the device cpu" in err) == (2, 1, True)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert ".[gpu]" in shoal("train", "--device", "mps")[2]
