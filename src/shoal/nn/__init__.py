"""Layers, losses, update rules, the network and the Solver: arrays in, arrays out."""

from shoal.nn.gradcheck import GradientCheck, check_gradient
from shoal.nn.network import Network
from shoal.nn.solver import DivergenceError, Solver

__all__ = ["DivergenceError", "GradientCheck", "Network", "Solver", "check_gradient"]
