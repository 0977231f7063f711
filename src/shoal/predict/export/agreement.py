"""Running an exported graph beside its predictor, on made-up inputs.

One level in one pixel is enough to change how a backbone rounds its products. So the graph's
resizing is compared with Pillow's on its own, and then both sides get the pixels that it made.
"""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from shoal.compute import runtime
from shoal.compute.graph import Graph, tensor
from shoal.compute.randomness import generator
from shoal.features.base import Descriptor, ImageStep
from shoal.features.pca import FittedPCA
from shoal.features.pretrained import FittedPretrained
from shoal.features.scaling import Scaler
from shoal.inputs.photos import Photos
from shoal.inputs.spec import InputSpec
from shoal.predict.classifiers import FittedKNN
from shoal.predict.export.model import decoding_model, takes_photos
from shoal.predict.export.steps import backbone_input
from shoal.predict.predictor import Predictor

SAMPLE_ROWS, SAMPLE_PHOTOS = 64, 4  # photos of each of three sizes
TOLERANCE = 0.002  # of a score, or of the largest if that is beyond 1
LEVELS = 3  # of 255, by which a resized pixel may differ from Pillow's
TIES = 0.1  # the share of the samples for which rounding may give kNN another neighbour


def check_agreement(predictor: Predictor, content: bytes) -> None:
    session, rng = runtime.session(content), generator(0, "export")
    if takes_photos(predictor.spec):
        samples = _sample_photos(predictor, rng)
    else:
        rows = _sample_rows(predictor, rng)
        samples = [(rows.astype(np.float32), rows)]
    reference, errors, flags = _reference(predictor), [], []
    for given, rows in samples:
        scores, unknown = session.run(["probabilities", "unknown"], {"input": given})
        answers = reference.answer_batches(rows)
        expected, expected_unknown = map(np.concatenate, zip(*answers, strict=True))
        expected = predictor.classifier.reported(expected)
        errors += list(np.abs(scores - expected).max(axis=1) / max(np.abs(expected).max(), 1))
        flags += list(unknown != expected_unknown)
    wrong = ~(np.array(errors) <= TOLERANCE) | flags
    if wrong.mean() > (TIES if isinstance(predictor.classifier, FittedKNN) else 0):
        raise ValueError(
            f"the ONNX file disagrees with the model on {wrong.sum()} of {len(wrong)} sample "
            "inputs, so it was not written. It computes in float32: if a column's values are far "
            "larger than their spread, subtract their mean and train again; or else use "
            "shoal.load_predictor"
        )


def _reference(predictor: Predictor) -> Predictor:
    """The predictor, for made-up rows: they have no column names, and may stray from its scale."""
    steps = list(predictor.steps)
    if steps and isinstance(images := steps[0], ImageStep):
        kinds = (
            _ResizedByGraph(kind) if isinstance(kind, FittedPretrained) else kind
            for kind in images.kinds
        )
        steps[0] = replace(images, kinds=tuple(kinds))
    return replace(predictor, spec=InputSpec(predictor.spec.shape), steps=tuple(steps))


@dataclass(frozen=True)
class _ResizedByGraph(Descriptor):
    """A backbone that gets the very pixels that the file gives to its own."""

    backbone: FittedPretrained

    @property
    def width(self) -> int:
        return self.backbone.width

    def describe(self, images: np.ndarray) -> np.ndarray:
        graph, (_, height, width, channels) = Graph("check"), images.shape
        x = backbone_input(graph, "images", self.backbone, (height, width, channels))
        model = graph.model([tensor("images", np.float32)], [tensor(x, np.uint8)])
        session = runtime.session(model.SerializeToString())
        (pixels,) = session.run([x], {"images": images.astype(np.float32)})
        return replace(self.backbone, black=0, white=255).describe(pixels)


def _sample_photos(
    predictor: Predictor, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Blotchy pictures at three sizes, and the rows that the graph's resizing makes of them."""
    spec, samples = predictor.spec, []
    decoding = runtime.session(decoding_model(spec).SerializeToString())
    height, width, _ = spec.image_shape
    for size in (width, height), (width // 2 + 1, height + 3), (6 * width + 1, 2 * height):
        # Near black and white the order of the two passes matters, and Pillow's versions differ.
        blotches = rng.integers(56, 200, (SAMPLE_PHOTOS, 7, 5, 3), np.uint8)
        photos = [Image.fromarray(each).resize(size) for each in blotches]
        given = np.array(photos)
        (rows,) = decoding.run(["rows"], {"input": given})
        levels = np.abs(rows - Photos(photos, spec.photo_format)[:]).max() * 255 / (spec.white or 1)
        if not round(levels) <= LEVELS:
            raise ValueError(
                f"the ONNX file's resizing is {levels:.0f} levels from Pillow's, so it was not "
                "written; use shoal.load_predictor"
            )
        samples.append((given, rows))
    return samples


def _sample_rows(predictor: Predictor, rng: np.random.Generator) -> np.ndarray:
    """Rows that vary about as the training rows did, going by what the model kept of those."""
    first, levels = (*predictor.steps, predictor.classifier)[0], predictor.spec.levels
    noise = rng.standard_normal((SAMPLE_ROWS, predictor.spec.width))
    if isinstance(first, Scaler):
        rows = first.mean + noise / np.where(first.scale > 0, first.scale, np.inf)
    elif isinstance(first, FittedPCA):
        rows = first.mean + noise[:, : first.width] * np.sqrt(first.variance) @ first.components
    elif isinstance(first, FittedKNN):
        some = first.rows[rng.integers(len(first.rows), size=SAMPLE_ROWS)]
        rows = some + 0.1 * some.std(axis=0, dtype=np.float64) * noise
    else:
        low, high = (levels.low, levels.high) if levels else (0, 1)
        rows = rng.uniform(low, high, noise.shape)
    if (test := predictor.unknown_test) and not test.after_steps:  # some must be known
        known = test.rows[rng.integers(len(test.rows), size=len(rows[::2]))]
        rows[::2] = known * np.linalg.norm(rows[::2], axis=1, keepdims=True) + 0.01 * rows[::2]
    return rows
