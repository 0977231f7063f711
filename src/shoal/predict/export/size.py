"""Refusing a model that is too large for the file, before any of it is copied into a graph."""

from shoal.features.pca import FittedPCA
from shoal.features.scaling import Scaler
from shoal.predict.classifiers import FittedKNN, FittedNet
from shoal.predict.predictor import Predictor

MOST_KNN_VALUES = 2**25  # in its rows: 134 MB as float32
MOST_BYTES = 2 * 10**9  # an ONNX file holds 2 GiB; the rest is left for a backbone and the nodes


def check_size(predictor: Predictor) -> None:
    classifier = predictor.classifier
    if isinstance(classifier, FittedKNN) and classifier.rows.size > MOST_KNN_VALUES:
        raise ValueError(
            f"this kNN model holds {classifier.rows.size:,} values, but a file takes "
            f"{MOST_KNN_VALUES:,}; train again with --model softmax or --model net"
        )
    size = 4 * sum(map(_value_count, (*predictor.steps, classifier)))
    if size > MOST_BYTES:
        raise ValueError(
            f"this model takes {size / 1e9:.1f} GB as float32, but an ONNX file holds 2 GB; "
            "train again with fewer features or hidden units, or use shoal.load_predictor"
        )


def _value_count(part: object) -> int:
    """Of the arrays that grow with the data."""
    match part:
        case FittedNet():
            return sum(array.size for array in part.params.values())
        case FittedKNN():
            return part.rows.size
        case FittedPCA():
            return part.mean.size + part.components.size
        case Scaler():
            return 2 * part.mean.size
    return 0
