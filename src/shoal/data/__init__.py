"""Labelled rows: reading them, looking them over, and splitting them."""
