"""The training labels that a run's own cross-validation doubts. Nothing more is trained."""

from typing import NamedTuple

import numpy as np

from shoal.data.labels import matched
from shoal.estimators.scoring import sample_stride
from shoal.nn.losses import softmax
from shoal.nn.temperature import fit_temperature
from shoal.workflows.parts import Parts
from shoal.workflows.results import Run

TIMES_LIKELIER = 10  # than the given label, that the suggested one must be


class Suspect(NamedTuple):
    row: int  # its position in the training `Rows`
    given: int  # into the data's classes
    suggested: int
    probability: float  # of the suggested label, by a model that had not seen the row
    given_probability: float


def suspects(run: Run) -> list[Suspect]:
    """The most doubtful first. Empty unless a model with probabilities was scored on folds.

    Of a fold with over a million scores, only a sample is known.
    """
    scored = [(r.verdicts, r.recipe) for r in run.results if r.verdicts]
    scored = [(verdicts, recipe) for verdicts, recipe in scored if verdicts.sampled_scores.size]
    if not (run.search.folds and scored):
        return []
    verdicts, recipe = max(scored, key=lambda pair: pair[0].score)
    folds = Parts.of(run.data, run.search, recipe).folds
    assert folds
    held_out = zip(folds.positions, folds.each, strict=True)
    rows = np.concatenate([val[:: sample_stride(fold.val)] for (_, val), fold in held_out])
    scores, labels = verdicts.sampled_scores, verdicts.sampled_labels
    p = softmax(scores.astype(np.float64) / fit_temperature(scores, labels, None))
    own, top = p[np.arange(len(p)), labels], p.max(axis=1)
    given = run.data.y_train[rows]
    suggested = matched(folds.train.classes, run.data.classes)[p.argmax(axis=1)]
    doubtful = np.flatnonzero(top > TIMES_LIKELIER * own)
    return [
        Suspect(int(rows[i]), int(given[i]), int(suggested[i]), float(top[i]), float(own[i]))
        for i in doubtful[np.argsort(own[doubtful], kind="stable")]
    ]
