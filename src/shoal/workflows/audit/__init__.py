"""`shoal audit`: wrong labels, copies, leaks, outliers and blanks. `job.py` has the steps."""
