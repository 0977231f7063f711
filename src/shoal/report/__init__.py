"""Figures, and the one HTML page in which every report shows them.

Each figure function returns a Matplotlib figure. It needs no display, and shows in a notebook.
"""

from shoal.report.charts import (
    accuracy_against,
    accuracy_curves,
    confusion_matrix,
    distance_matrix,
    explained_variance,
    grid_heat_map,
    loss_curves,
)
from shoal.report.pictures import class_samples, image_tiles, weight_tiles

__all__ = [
    "accuracy_against",
    "accuracy_curves",
    "class_samples",
    "confusion_matrix",
    "distance_matrix",
    "explained_variance",
    "grid_heat_map",
    "image_tiles",
    "loss_curves",
    "weight_tiles",
]
