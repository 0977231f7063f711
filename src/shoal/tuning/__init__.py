"""Sweeps over settings: sharing their work, halving, the trial log and the workers."""

from shoal.tuning.sweep import Sweep

__all__ = ["Sweep"]
