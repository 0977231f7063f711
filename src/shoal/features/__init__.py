"""What is computed from the input before a classifier sees it."""

from shoal.features.pca import PCA

__all__ = ["PCA"]
