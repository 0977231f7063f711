"""A sweep's records as scikit-learn's `cv_results_`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal.tuning.race import Race


def tabulate(race: Race, settings: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One entry for each setting in every column. A trial is scored at its last whole rung."""
    n_trials, n_folds = len(settings), len(race.folds)
    scores, seconds = np.full((n_trials, n_folds), np.nan), np.zeros((n_trials, n_folds))
    trained, errors = np.zeros(n_trials), np.full(n_trials, "", object)
    for trial in range(n_trials):
        for rung, end in enumerate(race.ends):
            records = race.records(trial, rung)
            errors[trial] = errors[trial] or next((r.error for r in records if r.error), "")
            if len(records) == n_folds:
                scores[trial] = np.array([record.score for record in records], float)
                seconds[trial] += [record.seconds for record in records]
                trained[trial] = 1 if all(record.finished for record in records) else end
    means = scores.mean(axis=1)
    means[errors != ""], trained[errors != ""] = np.nan, 0
    # Trials that went further rank higher whatever their score, and failures come last.
    merit = 100 * trained + np.nan_to_num(means)
    results: dict[str, Any] = {"params": list(settings)}
    for name in sorted({name for setting in settings for name in setting}):
        column = results[f"param_{name}"] = np.ma.masked_all(n_trials, object)
        for trial, setting in enumerate(settings):
            if name in setting:
                column[trial] = setting[name]
    results |= {f"split{fold}_test_score": scores[:, fold] for fold in range(n_folds)}
    return results | {
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": 1 + np.searchsorted(np.sort(-merit), -merit),
        "mean_fit_time": seconds.mean(axis=1),
        "std_fit_time": seconds.std(axis=1),
        "trained": trained,
        "error": errors,
    }
