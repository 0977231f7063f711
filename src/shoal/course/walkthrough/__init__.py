"""`shoal course`: the assignment from start to end, each result beside the course's."""

from collections.abc import Iterator

from shoal.course.walkthrough import claims, knn, linear, nets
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
    nets.pca_and_dropout,
    nets.features,
    nets.update_rules,
    claims.all_six,
)


def walk(lesson: Lesson) -> Iterator[Section]:
    """Each part as it finishes. One that needs images is left out for other data."""
    return filter(None, (part(lesson) for part in PARTS))
