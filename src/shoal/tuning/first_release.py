"""What a log of release 0.1.0 takes for granted about the defaults that have changed since."""

from sklearn.base import clone

from shoal.estimators import Model
from shoal.estimators.nets import GradientClassifier


def as_logged(model: Model) -> Model:
    """A log's settings leave out the defaults, and the default precision was "float32"."""
    if getattr(model.classifier, "precision", None) != "float32":
        return model
    return clone(model).set_params(classifier__precision="auto")


def as_trained(model: Model) -> Model:
    """Nothing was rounded to 8 bits, and with a `reg`, flips or a device "auto" meant AdamW."""
    if not isinstance(model.classifier, GradientClassifier):
        return model
    model = clone(model)
    net = model.classifier
    if net.precision == "auto":
        net.precision = "float32"
    if net.optimizer == "auto" and (net.reg is not None or model.flip or net.device != "cpu"):
        net.optimizer = "adamw"
    return model
