"""What a log of release 0.1.0 takes for granted about the defaults that have changed since."""

from dataclasses import replace

from sklearn.base import clone

from shoal.data.rows import Rows
from shoal.estimators import LinearClassifier, Model, Pretrained
from shoal.estimators.gradient import GradientClassifier
from shoal.estimators.net_settings import NetSettings
from shoal.estimators.preprocessing import Shape
from shoal.features.backbones import FIRST_TOKEN
from shoal.features.base import Descriptor
from shoal.features.pretrained import learn_pretrained

BACKBONE_SIZE = 224
LBFGS_PRODUCTS = 2e7  # rows x features x classes


def as_logged(model: Model) -> Model:
    """A log's settings leave out the defaults, which were "float32" and a size of 224."""
    model = clone(model)
    if isinstance(net := model.classifier, GradientClassifier) and net.precision == "float32":
        net.precision = "auto"
    for kind in model.kinds:
        if isinstance(kind, Pretrained) and kind.size == BACKBONE_SIZE:
            kind.size = None
    return model


def as_trained(model: Model) -> Model:
    """Nothing was rounded to 8 bits, and with a `reg`, flips or a device "auto" meant AdamW."""
    model = clone(model)
    if isinstance(net := model.classifier, GradientClassifier):
        if net.precision == "auto":
            net.precision = "float32"
        if net.optimizer == "auto" and (net.reg is not None or model.flip or net.device != "cpu"):
            net.optimizer = "adamw"
    return model


def as_searched(model: Model) -> Model:
    """The trials that a log lacks must compare with those that it has, so they train as those did.

    Its weights also belong to that release's embeddings, which need transformers.
    """
    model = clone(model)
    kinds = [
        _FirstToken(**kind.get_params()) if isinstance(kind, Pretrained) else kind
        for kind in model.kinds
    ]
    if isinstance(model.classifier, LinearClassifier):
        model.classifier = _FirstLinear(**model.classifier.get_params())
    return model.set_params(features=kinds) if kinds else model


class _FirstLinear(LinearClassifier):
    """By default, L-BFGS was for small problems only, and its penalty was always 1 / N."""

    def _optimizer_for(self, shape: Shape) -> str:
        large = shape.rows * shape.width * shape.classes > LBFGS_PRODUCTS
        return "adamw" if self.optimizer == "auto" and large else super()._optimizer_for(shape)

    def resolved(self, shape: Shape) -> NetSettings:
        settings = super().resolved(shape)
        usual = settings.optimizer == "lbfgs" and self.reg is None
        return replace(settings, reg=1 / shape.rows) if usual else settings


class _FirstToken(Pretrained):
    def learn(self, images: Rows) -> Descriptor:
        size = self.size or BACKBONE_SIZE
        return learn_pretrained(images, self.backbone, size, self.device, FIRST_TOKEN)
