"""Keeping cropped and mirrored copies on one side of shoal's splits. Only embeddings show them."""

from dataclasses import replace

import numpy as np

from shoal.data.copies import copy_groups, first_equal
from shoal.data.dataset import Dataset
from shoal.data.rows import joined
from shoal.data.splits import Splitter
from shoal.data.survey import notes_on_copies
from shoal.data.vector_copies import copies_by_vectors, nearest_others
from shoal.workflows.embedding import Embedded


def with_crops_together(data: Dataset, embedded: Embedded, splitter: Splitter) -> Dataset:
    """A test split of shoal's own is drawn again, if there are such copies. The user's is kept.

    Photos stay in the format that they were embedded in. No label had a part in choosing it, and
    the model decodes every later photo to it too.
    """
    if len(data.rows["train"]) < 2:
        return data
    whole = _before_the_split(data) if data.split_by_shoal else data
    parts, train = list(whole.rows.values()), whole.rows["train"]
    vectors = joined([embedded.rows_for(rows) for rows in parts])
    pairs = copies_by_vectors(nearest_others(vectors, "cosine"), joined(parts))

    assert train.copies is not None
    known = first_equal(train.copies)
    copies, _ = copy_groups(train.labels, np.column_stack([known, np.arange(len(train))]), pairs)
    between_splits = pairs[(pairs < len(train)).sum(axis=1) == 1]
    notes = [note for note in notes_on_copies(whole, between_splits) if note not in data.notes]
    if not (more := len(np.unique(known)) - len(np.unique(copies))):
        return replace(data, notes=(*data.notes, *notes))

    whole = whole.with_rows(train=replace(train, copies=copies))
    said = f"Further rows that are crops or mirror images of another, and stay with it: {more:,}."
    if data.split_by_shoal:
        whole = replace(splitter.with_test_held_out(whole), understood=whole.understood)
    return replace(whole, notes=(*data.notes, *notes)).saying(said)


def _before_the_split(data: Dataset) -> Dataset:
    both = joined([data.rows["train"], data.rows["test"]])
    return replace(data, rows={"train": both.subset(np.argsort(both.index))}, split_by_shoal=False)
