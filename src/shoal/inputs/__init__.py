"""What one input is, and how arrays and photos are checked and decoded to match it.

Nothing is imported here, so that the processes that decode photos start quickly.
"""
