"""A sweep's trials as scikit-learn's `cv_results_`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal.tuning.search import GridSearch


def tabulate(search: GridSearch, settings: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One entry for each setting in every column. A setting is scored at its last whole rung."""
    n_trials, n_folds = len(settings), len(search.folds)
    scores, seconds = np.full((n_trials, n_folds), np.nan), np.zeros((n_trials, n_folds))
    accuracies = np.full((n_trials, n_folds), np.nan)
    trained, errors = np.zeros(n_trials), np.full(n_trials, "", object)
    for _, trial in sorted(search.log.trials.items()):
        seconds[trial.setting, trial.fold] += trial.seconds
        errors[trial.setting] = errors[trial.setting] or trial.error
    for number in range(n_trials):
        for rung, end in enumerate(search.ends):
            if len(trials := search.standing(number, rung)) == n_folds:
                scores[number] = np.array([trial.score for trial in trials], float)
                accuracies[number] = np.array([trial.accuracy for trial in trials], float)
                trained[number] = 1 if all(trial.finished for trial in trials) else end
    means = scores.mean(axis=1)
    means[errors != ""], trained[errors != ""] = np.nan, 0
    # Trials that went further rank higher whatever their score, and failures come last.
    _, places = np.unique(np.nan_to_num(means, nan=-np.inf), return_inverse=True)
    merit = n_trials * np.unique(trained, return_inverse=True)[1] + places
    results: dict[str, Any] = {"params": list(settings)}
    for name in sorted({name for setting in settings for name in setting}):
        column = results[f"param_{name}"] = np.ma.masked_all(n_trials, object)
        for number, setting in enumerate(settings):
            if name in setting:
                column[number] = setting[name]
    results |= {f"split{fold}_test_score": scores[:, fold] for fold in range(n_folds)}
    results |= {f"split{fold}_test_accuracy": accuracies[:, fold] for fold in range(n_folds)}
    return results | {
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "mean_test_accuracy": accuracies.mean(axis=1),
        "rank_test_score": 1 + np.searchsorted(np.sort(-merit), -merit),
        "mean_fit_time": seconds.mean(axis=1),
        "std_fit_time": seconds.std(axis=1),
        "trained": trained,
        "error": errors,
    }
