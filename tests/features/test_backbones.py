"""Each family of backbones, tiny and with random weights, beside the model's own pooled output."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shoal import Pretrained
from shoal.data.rows import Rows

transformers = pytest.importorskip("transformers", reason="needs the [pretrained] extra")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

X = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
MEAN, STD = [0.5, 0.4, 0.3], [0.2, 0.3, 0.4]
PROCESSOR = {"size": {"height": 32, "width": 32}, "image_mean": MEAN, "image_std": STD}
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = TINY | {"intermediate_size": 16, "image_size": 32, "patch_size": 8}
TEXT = TINY | {"intermediate_size": 16, "vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}
TOWERS = {"vision_config": VIT, "text_config": TEXT}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
SWIN = {"image_size": 32, "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 2}


def classifiers_input(model, x):
    seen = []
    model.classifier.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model(x)
    return seen[0].flatten(1)


def pooler_output(model, x):
    return getattr(model, "vision_model", model)(x).pooler_output


def class_token(model, x):
    return model(x).last_hidden_state[:, 0]


def unmasked_class_token(model, x):
    model.config.mask_ratio = 0.0
    return class_token(model.vit, x)


FAMILIES = {  # the class that is saved: its settings, and its own embedding
    "ViTForImageClassification": (VIT, classifiers_input),
    "ViTModel": (VIT, class_token),  # with a pooler that was never trained
    "Dinov2Model": (VIT, pooler_output),
    "SiglipModel": (TOWERS, pooler_output),
    "SiglipVisionModel": (VIT, pooler_output),
    "CLIPModel": (TOWERS, pooler_output),
    "CLIPVisionModel": (VIT, pooler_output),
    "SwinForImageClassification": (SWIN, classifiers_input),
    "BeitForImageClassification": (VIT, classifiers_input),
    "ConvNextForImageClassification": (STAGES | {"num_stages": 2}, classifiers_input),
    "ViTMAEForPreTraining": (VIT | {"decoder_hidden_size": 16}, unmasked_class_token),
    "ResNetForImageClassification": (STAGES | {"embedding_size": 8}, classifiers_input),
}


@pytest.fixture
def save(torch, tmp_path, monkeypatch):
    """Makes a model of a family, and writes it to `tmp_path`."""
    monkeypatch.setenv("SHOAL_CACHE", str(tmp_path / "cache"))

    def saved(name, processor=PROCESSOR):
        torch.manual_seed(0)
        kind = getattr(transformers, name)
        model = kind(kind.config_class(**FAMILIES[name][0])).eval().requires_grad_(False)
        for weights in model.parameters():
            weights += 0.2 * torch.randn_like(weights)
        model.save_pretrained(tmp_path)
        if processor:
            (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
        return model

    return saved


@pytest.fixture
def pixels(torch):
    return torch.tensor((X / 255 - MEAN) / STD).float().permute(0, 3, 1, 2)


@pytest.mark.parametrize("name", FAMILIES)
def test_an_embedding_is_the_models_own_pooled_output(save, pixels, tmp_path, name):
    expected = FAMILIES[name][1](save(name), pixels)
    features = Pretrained(tmp_path).fit(X)
    assert_allclose(features.transform(X), expected, rtol=1e-4, atol=1e-4)
    assert_array_equal(features.transform(X), features.transform(X))
    larger = Pretrained(tmp_path, size=48).fit_transform(X)
    assert larger.shape == expected.shape


@pytest.mark.parametrize("name", ["SiglipModel", "ConvNextForImageClassification"])
def test_format_1_keeps_the_first_token_or_the_mean_of_the_last_map(save, pixels, tmp_path, name):
    model = save(name)
    last = getattr(model, "vision_model", model.base_model)(pixels).last_hidden_state
    fitted = Pretrained(tmp_path).learn(Rows.of(X, np.zeros(3, int), np.zeros(1)))
    fitted.caching().describe(X)  # which the other method must not find
    found = replace(fitted, method="first-token").describe(X)
    assert_allclose(found, last[:, 0] if last.ndim == 3 else last.mean((2, 3)), atol=1e-4)


def test_the_processor_may_be_nested_in_that_of_a_whole_model(save, pixels, tmp_path):
    expected = pooler_output(save("SiglipModel", processor=None), pixels)
    (tmp_path / "processor_config.json").write_text(json.dumps({"image_processor": PROCESSOR}))
    assert_allclose(Pretrained(tmp_path).fit_transform(X), expected, atol=1e-4)


def test_a_processor_may_switch_normalising_off(save, pixels, tmp_path):
    model = save("Dinov2Model", PROCESSOR | {"do_normalize": False, "rescale_factor": 1 / 128})
    raw = pixels.new_tensor(X / 128).permute(0, 3, 1, 2)
    assert_allclose(Pretrained(tmp_path).fit_transform(X), pooler_output(model, raw), atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "size"),
    [
        ({"size": 40}, 40),
        ({"size": {"shortest_edge": 48}, "crop_pct": 0.875}, 48),
        ({"size": {"shortest_edge": 64}, "crop_size": {"height": 56, "width": 56}}, 56),
        ({"size": 64, "crop_size": 56, "do_center_crop": False}, 64),
        ({"size": None}, 32),
    ],
)
def test_the_own_size_is_what_the_processor_would_give_the_model(save, tmp_path, settings, size):
    save("ViTModel", PROCESSOR | settings)
    assert Pretrained(tmp_path).input_size() == size


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
def test_a_timm_model_is_pooled_sized_and_normalised_by_its_config(
    save, pixels, tmp_path, architecture
):
    timm = pytest.importorskip("timm", reason="needs timm")
    from safetensors.torch import save_file

    arguments = {"img_size": 32, "dynamic_img_size": False} if architecture == "test_vit" else {}
    model = timm.create_model(architecture, **arguments).eval().requires_grad_(False)
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    config = {
        "architecture": architecture,
        "num_classes": 1000,
        "model_args": arguments,
        "pretrained_cfg": {"input_size": [3, 32, 32], "mean": MEAN, "std": STD},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    expected = model.forward_head(model.forward_features(pixels), pre_logits=True)
    assert_allclose(Pretrained(tmp_path).fit_transform(X), expected, atol=1e-4)
    if arguments:
        with pytest.raises(ValueError, match="own size is 32, cannot embed images at size=64"):
            Pretrained(tmp_path, size=64).fit(X)
