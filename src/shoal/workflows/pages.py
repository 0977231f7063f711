"""The page of a run: how good is it, where does it fail, and what next?"""

import numpy as np

from shoal.data.dataset import Dataset
from shoal.data.survey import class_counts
from shoal.report import mistakes, sections
from shoal.report.cards import Example, suspect_card
from shoal.report.page import Section, render
from shoal.report.scores import Scores
from shoal.text import settings_text
from shoal.workflows import next_steps, reporting
from shoal.workflows.embedding import Embedded
from shoal.workflows.nearest import Nearest
from shoal.workflows.next_steps import Command
from shoal.workflows.results import Result, Run
from shoal.workflows.suspects import Suspect, suspects

MOST_SUSPECTS = 12


def run_page(run: Run, command: Command, embedded: Embedded | None = None) -> str:
    best, data = run.results[run.best], run.data
    train, doubtful = data.rows["train"], suspects(run)
    nearest = Nearest.of(best.model.predictor(), train, embedded)
    model, things = f"The saved model, {best.label},", mistakes.noun(train)
    parts = [_comparison(run)]
    if test := best.tested:
        verdict = mistakes.verdict(model, test, f"test {things}", run.search.score == "balanced")
        text = _about_neighbors(nearest)
        parts.append(mistakes.mistakes_section(test, data.rows["test"], train, nearest, text))
    else:
        verdict = f"{model} has no test score, since there are too few {things} to hold any out."
    parts.append(next_steps.section(next_steps.after_run(run, len(doubtful), command)))
    if doubtful:
        parts.append(_suspects(data, doubtful, nearest))
    parts.append(_details(run))
    lead = f"{reporting.summary(data)}. Seed {run.search.seed}."
    return render(f"shoal: {data.name}", lead, parts, verdict, mistakes.stats(test) if test else ())


def _comparison(run: Run) -> Section:
    return Section(
        "How good is it?",
        reporting.on_rare_classes(run.data, run.search),
        [reporting.comparison(run)],
        warnings=run.data.notes,
        folded=_thresholds(run.results[run.best].tested),
    )


def _thresholds(test: Scores | None) -> list[Section]:
    tables = sections.threshold_tables(test) if test else []
    return [Section("If only confident predictions are kept", tables=[table]) for table in tables]


def _about_neighbors(nearest: Nearest | None) -> list[str]:
    if not nearest:
        return []
    searched, total = len(nearest.searched), len(nearest.train)
    among = f", among a sample of {searched:,} of the {total:,}" if searched < total else ""
    things = mistakes.noun(nearest.train)
    return [f"Each card ends with the nearest training {things} in the model's features{among}."]


def _suspects(data: Dataset, doubtful: list[Suspect], nearest: Nearest | None) -> Section:
    train, shown = data.rows["train"], doubtful[:MOST_SUSPECTS]
    neighbors = nearest(train, np.array([s.row for s in shown])) if nearest else [[]] * len(shown)
    cards = [
        suspect_card(
            Example(train, suspect.row),
            data.classes[suspect.suggested],
            [
                ("score", f"{suspect.probability:.2f}"),
                ("label's score", f"{suspect.given_probability:.2f}"),
            ],
            near,
        )
        for suspect, near in zip(shown, neighbors, strict=True)
    ]
    some = f" These are the {len(shown)} most doubtful." if len(shown) < len(doubtful) else ""
    text = (
        f"For {len(doubtful):,} of the {len(train):,} training {mistakes.noun(train)}, a model "
        f"that had not seen them found another label far likelier.{some} Some are wrong labels, "
        "and some are only hard. None was changed or left out."
    )
    return Section("Which labels may be wrong?", [text], cards=cards)


def _details(run: Run) -> Section:
    stepped = filter(reporting.took_steps, run.results)
    charted = max(stepped, key=lambda result: result.val_score or 0, default=None)
    folded = [_model(run, result, curves=result is charted) for result in run.results]
    folded.append(Section("The data", [*run.data.understood, *class_counts(run.data)]))
    return Section("Details", folded=folded)


def _model(run: Run, result: Result, curves: bool) -> Section:
    label, score = result.recipe.model, run.search.score
    pictures = sections.grid_pictures(result.trials, label, score) if result.trials else []
    pictures += sections.curve_pictures(result.history, label) if curves else []
    pictures += sections.weight_pictures(result.model.predictor(), label)
    kinds = result.model.kinds
    described = f" Features: {', '.join(map(repr, kinds))}." if kinds else ""
    settings = settings_text({k: v for k, v in result.params.items() if k != "features"})
    text = [f"Settings: {settings or 'the defaults'}.{described}"]
    text += reporting.why_not_the_best_score(result, score)
    tables = [sections.trials_table(result.trials, score)] if len(result.trials) > 1 else []
    title = result.label + (" (saved)" if result is run.results[run.best] else "")
    warnings = reporting.diagnosis(result, score)
    return Section(title, text, tables, pictures=pictures, warnings=warnings)
