"""Choosing a recipe's setting: a sweep, which goes on while the winner is on the grid's edge."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from shoal.progress import Progress, part_of
from shoal.tuning import Sweep
from shoal.tuning.grid import changed_settings
from shoal.tuning.sharing import Cache, Folds
from shoal.tuning.sweep import Finished
from shoal.workflows.counts import FEW_VAL_ROWS
from shoal.workflows.parts import Search
from shoal.workflows.recipes import Recipe

MOST_EXTENSIONS = 4
SWEEP_SHARE = 0.8  # of what is left of the progress bar, since another sweep may follow
LUCK = 2.0  # standard errors, which the best of a few equally good settings gains by chance

Trials = list[dict[str, Any]]


class Choice(NamedTuple):
    winner: Finished
    trials: Trials  # the winner first, and then by score


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a sweep, with the trials that had been scored."""

    def __init__(self, trials: Trials) -> None:
        self.trials = trials


def choose(
    recipe: Recipe, folds: Folds, search: Search, cache: Cache | None, progress: Progress
) -> Choice:
    finished: list[Finished] = []
    trials: Trials = []
    grid, done = recipe.grid, 0.0
    for _ in range(1 + MOST_EXTENSIONS):
        sweep = search.sweep(replace(recipe, grid=grid))
        until = done + SWEEP_SHARE * (1 - done) if recipe.further else 1.0
        try:
            finished += sweep.compare(folds, part_of(progress, done, until), cache)
        except KeyboardInterrupt:
            raise Interrupted(_trials_of(sweep)) from None
        except ValueError:
            if not finished:
                raise
            trials += _trials_of(sweep)  # beyond the edge, every setting may fail
            break
        trials, done = trials + _trials_of(sweep), until
        winner = _winner(finished, recipe, folds)
        if not (grid := _beyond_the_edge(winner, finished, recipe)):
            break
    progress(1.0)
    return Choice(winner, _ranked(trials, winner) if recipe.further else trials)


def _score(one: Finished) -> float:
    return one.verdicts.score if one.verdicts else -np.inf


def _winner(finished: list[Finished], recipe: Recipe, folds: Folds) -> Finished:
    """On few rows the best score is partly luck, so it must beat the usual setting by its noise."""
    best = max(finished, key=_score)
    usual = next((one for one in finished if one.setting == recipe.usual), None)
    few = folds.val is None or len(folds.val) < FEW_VAL_ROWS
    if few and usual and usual.verdicts and best.verdicts:
        return usual if usual.verdicts.lag_behind(best.verdicts) <= LUCK else best
    return best


def _beyond_the_edge(winner: Finished, finished: list[Finished], recipe: Recipe) -> dict[str, Any]:
    """The winner with the next values of a setting whose last value did best, if there is one."""
    for name, further in recipe.further.items():
        own = winner.setting[name]
        rivals = [one for one in finished if one.setting[name] != own]
        if not rivals or max(map(_score, rivals)) >= _score(winner):
            continue
        tried = [one.setting[name] for one in rivals]
        if own > max(tried):
            values = sorted(value for value in further if value > own)
        elif own < min(tried):
            values = sorted((value for value in further if value < own), reverse=True)
        else:
            continue
        if values:
            return {key: [value] for key, value in winner.setting.items()} | {name: values[:2]}
    return {}


def _ranked(trials: Trials, winner: Finished) -> Trials:
    """Those of several sweeps as one list, each setting once."""

    def merit(trial: dict[str, Any]) -> tuple[bool, float]:
        return trial["params"] == won, -np.inf if trial["error"] else trial["val_score"]

    won = {name: changed_settings(value) for name, value in winner.setting.items()}
    once = {repr(sorted(trial["params"].items())): trial for trial in trials}.values()
    ranked = sorted(once, key=merit, reverse=True)
    return [t | {"rank": 1 + sum(merit(other) > merit(t) for other in ranked)} for t in ranked]


def _trials_of(sweep: Sweep) -> Trials:
    """The settings that were scored or that failed, the best first."""
    table = getattr(sweep, "cv_results_", None)
    if table is None:
        return []

    def in_folds(i: int, measure: str) -> list[float]:
        names = [name for name in table if name.startswith("split") and name.endswith(measure)]
        return [float(table[name][i]) for name in names]

    def trial(i: int) -> dict[str, Any]:
        failed = bool(table["error"][i])
        return {
            "rank": int(table["rank_test_score"][i]),
            "params": {name: changed_settings(value) for name, value in table["params"][i].items()},
            "val_score": None if failed else float(table["mean_test_score"][i]),
            "val_accuracy": None if failed else float(table["mean_test_accuracy"][i]),
            "fold_scores": [] if failed else in_folds(i, "score"),
            "fold_accuracies": [] if failed else in_folds(i, "accuracy"),
            "trained": float(table["trained"][i]),
            "error": table["error"][i],
        }

    order = np.argsort(table["rank_test_score"], kind="stable")
    return [trial(i) for i in order if table["trained"][i] or table["error"][i]]
