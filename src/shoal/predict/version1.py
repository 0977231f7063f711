"""Reading format version 1, which stored each estimator with its fitted attributes."""

from typing import Any

from shoal.data.seen import Seen
from shoal.features.base import Descriptor, ImageStep
from shoal.features.color import FittedColors
from shoal.features.hog import FittedHOG
from shoal.features.patches import FittedPatches
from shoal.features.pca import FittedPCA
from shoal.features.pretrained import FittedPretrained
from shoal.features.scaling import Scaler
from shoal.inputs.levels import Levels
from shoal.inputs.spec import InputSpec
from shoal.predict.classifiers import FittedKNN, FittedNet
from shoal.predict.predictor import Predictor
from shoal.predict.schema import labelled_rows
from shoal.predict.steps import Step

Estimator = dict[str, Any]  # "step" is its class; then its "settings", and what was "fitted"


def upgraded(model: Estimator) -> tuple[Predictor, dict[str, Any]]:
    """The predictor and the settings, as version 2 has them."""
    fitted, flip = model["fitted"], bool(model["settings"]["flip"])
    spec = _spec(fitted)
    steps: list[Step] = []
    if fitted["features_"] or flip:
        kinds = tuple(_descriptor(kind, spec) for kind in fitted["features_"])
        steps.append(ImageStep(spec.image_shape, kinds, flip))
    if pca := fitted["pca_"]:
        names = "mean_", "components_", "explained_variance_", "explained_variance_ratio_"
        arrays = [pca["fitted"][name] for name in names]
        steps.append(FittedPCA(*arrays, whiten=float(pca["settings"]["whiten"])))  # type: ignore[misc]

    settings, learnt = fitted["classifier_"]["settings"], fitted["classifier_"]["fitted"]
    classes = learnt["classes_"]
    classifier: FittedKNN | FittedNet
    if fitted["classifier_"]["step"] == "KNNClassifier":
        rows = labelled_rows(learnt["rows_"], learnt["labels_"], classes)
        classifier = FittedKNN(rows, **settings)
    else:
        steps.append(Scaler(learnt["mean_"], learnt["scale_"]))
        activation = settings.get("activation", "relu")
        classifier = FittedNet(learnt["params_"], activation, settings["loss"], learnt["history_"])
    label, seen = fitted.get("label_"), None
    if "seen_" in fitted:
        seen = Seen(fitted["seen_"], of_bytes=True)
    return Predictor(spec, tuple(steps), classifier, classes, label, seen), _settings(model)


def _spec(fitted: dict[str, Any]) -> InputSpec:
    """The type of the values was not stored. Images that reach up to 255 were taken as bytes."""
    shape, columns = fitted["input_shape_"], tuple(fitted.get("feature_names_in_", ()))
    if "input_range_" not in fitted:  # the course's nets have flat rows, and recorded no range
        return InputSpec(shape, columns=columns)
    low, high = fitted["input_range_"]
    levels = Levels(low, high, whole=low.is_integer() and high.is_integer() and high > 1)
    in_bytes = low >= 0 and high <= 255 and (levels.whole or levels.white == 255)
    white = levels.white if len(shape) > 1 else None
    return InputSpec(shape, "uint8" if in_bytes else "float32", levels, white, columns)


def _descriptor(estimator: Estimator, spec: InputSpec) -> Descriptor:
    settings, fitted = estimator["settings"], estimator["fitted"]
    match estimator["step"]:
        case "HOG":
            return FittedHOG(settings["cells"], settings["orientations"], fitted["contrast_"])
        case "ColorHistogram":
            grey = spec.image_shape[2] == 1
            return FittedColors(settings["bins"], settings["cells"], grey, fitted["contrast_"])
        case "Patches":
            size, cells = settings["size"], settings["cells"]
            return FittedPatches(size, cells, fitted["contrast_"], fitted["filters_"])
    backbone, revision = fitted["backbone_"], fitted["revision_"]
    return FittedPretrained(backbone, revision, settings["size"], fitted["width_"])


def _settings(value: Any) -> Any:
    if isinstance(value, dict):
        settings = {name: _settings(setting) for name, setting in value["settings"].items()}
        return {"estimator": value["step"], "settings": settings}
    return tuple(map(_settings, value)) if isinstance(value, tuple) else value
