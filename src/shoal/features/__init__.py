"""What is computed from the input before a classifier sees it."""

from shoal.features.color import ColorHistogram
from shoal.features.hog import HOG
from shoal.features.patches import Patches
from shoal.features.pca import PCA
from shoal.features.pretrained import Pretrained

__all__ = ["HOG", "PCA", "ColorHistogram", "Patches", "Pretrained"]
