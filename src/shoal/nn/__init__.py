"""Layers, losses, update rules, the network and the Solver: arrays in, arrays out."""
