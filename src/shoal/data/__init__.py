"""Data sets: one reader for each format, image decoding, downloads and splits.

Nothing is imported here, so that the processes that decode photos start quickly.
"""
