"""Schedules: the share of the learning rate to use at a point `t` of training, 0 < t < 1."""

import math

WARM_UP = 0.05


def constant(t: float) -> float:
    return 1.0


def linear(t: float) -> float:
    """Rise during the warm-up, then fall in a straight line to 0."""
    return min(t / WARM_UP, (1 - t) / (1 - WARM_UP))


def cosine(t: float) -> float:
    """Rise during the warm-up, then fall along half a cosine to 0."""
    return t / WARM_UP if t < WARM_UP else (1 - math.cos(math.pi * linear(t))) / 2


SCHEDULES = {"constant": constant, "linear": linear, "cosine": cosine}
