"""Exact nearest neighbours, and their votes. Importing `search` loads Numba."""
