"""Judging a student's `cs231n` package. See `docs/check.md`.

The student's code runs in a child process, which only calls it and sends the numbers back
(`worker`, `serving`, `loading`, `limits`, `calls`). The parent makes the same calls on
`shoal.course`, and compares. Neither process imports scikit-learn, which would take longer than
the check.
"""
