"""Whether a data set's columns share one unit, as pixels and embeddings do, or are a table's."""

import re

import numpy as np

from shoal.data.rows import Rows

SHARED_UNITS_FROM = 48  # columns; fewer are taken for a table
WIDE = 256  # columns, from which a few that stand out are an embedding's own
OTHER_UNIT = 20  # times the typical column's range, or that much less


def is_table(rows: Rows) -> bool:
    """A table's columns must each be scaled, or those in small units would not count."""
    width = rows.shape[1]
    if width < SHARED_UNITS_FROM:
        return True
    if rows.spec.is_image or rows.dtype == np.uint8:
        return False
    if len({re.sub(r"\d+", "", name) for name in rows.spec.columns}) > width / 4:
        return True  # each has a name of its own, and not just a number
    some = rows.sample().astype(np.float64)
    some = some[:, np.ptp(some, axis=0) > 0]
    if not some.size:
        return False
    ranges, variances = np.ptp(some, axis=0), some.var(axis=0)
    unlike = np.abs(np.log(ranges / np.median(ranges))) > np.log(OTHER_UNIT)
    if width >= WIDE:
        return bool(unlike.mean() > 0.05 or ranges.max() > OTHER_UNIT**2 * np.median(ranges))
    return bool(unlike.any() or variances.max() > 25 * np.median(variances))
