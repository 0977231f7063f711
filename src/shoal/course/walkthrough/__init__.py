"""`shoal course`: the assignment from start to end, each result beside the course's."""

from collections.abc import Iterator

from shoal.course.walkthrough import (
    claims,
    features,
    improvements,
    knn,
    linear,
    nets,
    training_claims,
)
from shoal.course.walkthrough.lesson import Lesson
from shoal.report.page import Section

__all__ = ["Lesson", "walk"]

PARTS = (
    knn.the_data,
    knn.distances,
    knn.cross_validation,
    linear.losses,
    linear.grids,
    nets.first_net,
    nets.grid,
    improvements.pca_and_dropout,
    features.features,
    improvements.update_rules,
    claims.l1_neighbours,
    claims.tiny_weights,
    claims.easy_example,
    claims.vanishing_gradients,
    training_claims.the_gap,
    training_claims.straight_loss,
    training_claims.no_gap,
)


def walk(lesson: Lesson) -> Iterator[Section]:
    """Each part as it finishes. One that needs images is left out for other data."""
    return filter(None, (part(lesson) for part in PARTS))
