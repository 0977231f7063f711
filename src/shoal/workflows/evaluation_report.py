"""An evaluation, as a page and as tables for the terminal."""

from shoal.report import mistakes, sections
from shoal.report.page import Section, render
from shoal.report.tables import Table
from shoal.workflows import next_steps
from shoal.workflows.counts import is_unbalanced
from shoal.workflows.evaluate import Evaluation
from shoal.workflows.next_steps import Command


def evaluation_page(found: Evaluation, command: Command) -> str:
    data, scores, things = found.data, found.scores, mistakes.noun(found.rows)
    scored = f"of its own training {things}" if found.trained_on_all else things
    verdict = mistakes.verdict("The model", scores, scored, is_unbalanced(found.rows))
    tables = sections.threshold_tables(scores)
    parts = [
        Section("How good is it?", data.understood, tables, warnings=data.notes),
        mistakes.mistakes_section(scores, found.rows),
        next_steps.section(next_steps.after_evaluation(found, command)),
    ]
    lead = f"The model {command.model}, on {command.data}."
    return render(f"shoal: {data.name}", lead, parts, verdict, mistakes.stats(scores))


def evaluation_tables(found: Evaluation) -> list[Table]:
    scores = found.scores
    mistakes = sections.mistakes_table(scores, found.rows)
    return [
        sections.summary_table(scores),
        *sections.threshold_tables(scores),
        sections.class_table(scores),
        sections.confusion_table(scores),
        *([mistakes] if mistakes.rows else []),
    ]
