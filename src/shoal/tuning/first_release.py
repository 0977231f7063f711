"""What a log of release 0.1.0 takes for granted about the defaults that have changed since."""

from sklearn.base import clone

from shoal.data.rows import Rows
from shoal.estimators import Model, Pretrained
from shoal.estimators.gradient import GradientClassifier
from shoal.features.backbones import FIRST_TOKEN
from shoal.features.base import Descriptor
from shoal.features.pretrained import learn_pretrained

BACKBONE_SIZE = 224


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


def as_embedded(model: Model) -> Model:
    """The weights in a log belong to that release's embeddings, which need transformers."""
    kinds = [
        _FirstToken(**kind.get_params()) if isinstance(kind, Pretrained) else kind
        for kind in model.kinds
    ]
    return clone(model).set_params(features=kinds) if kinds else model


class _FirstToken(Pretrained):
    def learn(self, images: Rows) -> Descriptor:
        size = self.size or BACKBONE_SIZE
        return learn_pretrained(images, self.backbone, size, self.device, FIRST_TOKEN)
