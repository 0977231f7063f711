"""An audit as a reader sees it: a verdict, a table, what to do next, and a card for each case."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shoal.report.cards import Card, Example, group_card, label_text, outlier_card, suspect_card
from shoal.report.page import Advice, Section, Stat, render
from shoal.report.tables import Table
from shoal.text import listing
from shoal.workflows.audit.doubts import LEAST_ROWS, LEAST_SEPARATE, WORTH_A_LOOK
from shoal.workflows.audit.findings import Audit
from shoal.workflows.reporting import summary

MOST_SUSPECTS, MOST_CARDS, UNFOLDED = 90, 18, 24  # cards; of each other kind; before a fold
SHOWN_NEIGHBORS, IN_THE_TERMINAL = 3, 10
KINDS = {  # one, and several
    "suspects": ("label worth a look", "labels worth a look"),
    "leaks": ("leak between splits", "leaks between splits"),
    "conflicts": ("case of copies under two labels", "cases of copies under two labels"),
    "copies": ("extra copy", "extra copies"),
    "outliers": ("outlier", "outliers"),
    "blanks": ("blank image", "blank images"),
}
FEATURES = {
    "pretrained": "a pretrained network's embeddings",
    "hog": "their gradients and colours",
    "patches": "patch features",
    "pixels": "their pixels",
    "columns": "their columns, each standardised",
    "embeddings": "their values",
}


def verdict(found: Audit) -> str:
    counts = found.counts
    some = [f"{counts[kind]:,} {_kind(kind, counts[kind])}" for kind in KINDS if counts[kind]]
    if not some:
        return f"Nothing stands out among the {counts['rows']:,} rows."
    said = f"{', '.join(some[:-1])} and {some[-1]}" if len(some) > 1 else some[0]
    return f"The {counts['rows']:,} rows hold {said}."


def suspects_table(found: Audit) -> Table:
    label, shown = found.label, found.suspects[:IN_THE_TERMINAL]
    lines = [
        (
            Example(found.rows, i).name,
            found.split[i],
            label_text(label[i]),
            label_text(found.predicted[i]),
            f"{found.doubt[i]:.3f}",
        )
        for i in shown
    ]
    return Table(("input", "split", "label", "suggested", ">doubt"), lines, title="Most doubtful")


def warnings(found: Audit) -> list[str]:
    if not found.small_classes:
        return []
    if len(found.small_classes) == len(found.data.classes):
        return [
            f"No label was judged: that takes two classes of {LEAST_ROWS} rows or more, of which "
            f"{LEAST_SEPARATE} are not copies of one another or in one group."
        ]
    return [
        "These classes have too few separate rows for their labels to be judged; check that they "
        f"are not misspelt: {listing(found.small_classes, 10)}."
    ]


def advice(found: Audit, table: Path) -> list[Advice]:
    """`table` is where rows.csv is."""
    counts, steps = found.counts, []
    if counts["suspects"]:
        steps.append(
            f"Open {table.name} in a spreadsheet, sort it by doubt, and correct the column label "
            f"where you can see that it is wrong. Mistakes may go on below {WORTH_A_LOOK}."
        )
    if counts["conflicts"]:
        steps.append("Give one label to each group of copies whose finding is “two labels”.")
    if (found.split[found.suspects] != "train").any():
        steps.append(
            "Change a val or test label only on your own judgement. Taking a model's word there, "
            "or deleting the hard rows, makes every later score too high."
        )
    if counts["leaks"]:
        steps.append("Delete the rows whose finding has “leak”. Each has a copy in a later split.")
    if counts["copies"] and found.features == "embeddings":
        steps.append(
            "Keep one row of each group of copies. When shoal holds rows out, it does not keep "
            "together embeddings that are only nearly equal."
        )
    if counts["outliers"] or counts["blanks"]:
        steps.append("Delete the rows of outliers and blanks that belong to no class.")
    found_advice = list(map(Advice, steps))
    if found.features == "hog":
        again = ["shoal", "audit", table, "--features", "patches"]
        found_advice.append(Advice("Slower features find more in small images.", again))
    last = "Then train on the table." if steps else "Train on the table, edited or as it is."
    return [*found_advice, Advice(f"{last} Your data stays as it is.", ["shoal", "train", table])]


def page(found: Audit, table: Path) -> str:
    data, counts = found.data, found.counts
    leaking = set(found.first_copy[found.leaks].tolist())
    conflicting = {int(group[0]) for group in found.conflicts}
    notable = leaking | conflicting
    sections = [
        Section("What to do next", advice=advice(found, table), warnings=warnings(found)),
        *_suspects(found),
        *_groups(
            found,
            "Leaks between splits",
            "A model is scored on rows that it has in effect trained on, which flatters it.",
            [group for group in found.copies if group[0] in leaking],
        ),
        *_groups(
            found,
            "Copies under two labels",
            "At most one label of each group can be right.",
            found.conflicts,
        ),
        *_groups(
            found,
            "Other copies" if notable else "Copies",
            "These count more than once in training, and in any score.",
            [group for group in found.copies if group[0] not in notable],
        ),
        *_outliers(found),
        Section(
            "The data",
            [f"{summary(data)}.", *data.understood],
            warnings=data.notes,
        ),
    ]
    kinds = [kind for kind in KINDS if counts[kind] or kind in ("suspects", "copies", "outliers")]
    stats = [Stat(f"{counts[kind]:,}", _kind(kind, counts[kind])) for kind in kinds]
    lead = f"Rows were compared by {FEATURES[found.features]}. Nothing was changed."
    return render(f"Audit of {data.name}", lead, sections, verdict(found), stats)


def _kind(kind: str, count: int) -> str:
    return KINDS[kind][count != 1]


def _suspects(found: Audit) -> list[Section]:
    def card(row: int) -> Card:
        facts = [("doubt", f"{found.doubt[row]:.2f}")]
        return suspect_card(_example(found, row), found.predicted[row], facts, _near(found, row))

    text = [
        "Doubt is the probability that a label is wrong, by a model that saw neither the row nor "
        "its copies, and by the row's neighbours. Some of these rows are merely hard."
    ]
    disputed = np.flatnonzero((found.predicted != found.label) & (found.doubt <= WORTH_A_LOOK))
    less = disputed[np.argsort(-found.doubt[disputed], kind="stable")[:MOST_CARDS]]
    said = ["These are likelier right than wrong, though the features speak for another class."]
    folded = [Section("Less doubtful", said, cards=list(map(card, less)))] if len(less) else []
    if not len(found.suspects):
        none = ["No label is likelier wrong than right.", *text]
        return [Section("Labels", none, folded=folded)] if folded else []
    cards = list(map(card, found.suspects[:MOST_SUSPECTS]))
    if rest := cards[UNFOLDED:]:
        folded.insert(0, Section(f"The next {len(rest)}", cards=rest))
    text += _only_some(len(cards), len(found.suspects))
    return [Section("Labels worth a look", text, cards=cards[:UNFOLDED], folded=folded)]


def _groups(found: Audit, title: str, text: str, groups: Sequence[np.ndarray]) -> list[Section]:
    def card(group: np.ndarray) -> Card:
        """One of each split and label comes first, since a card shows only a few."""
        kinds = list(zip(found.split[group], found.rows.labels[group], strict=True))
        leaders = sorted(map(kinds.index, set(kinds)))
        order = dict.fromkeys([*leaders, *range(len(group))])
        return group_card(f"{len(group):,} copies", [_example(found, group[i]) for i in order])

    cards = list(map(card, groups[:MOST_CARDS]))
    said = [text, *_only_some(len(cards), len(groups))]
    return [Section(title, said, cards=cards)] if cards else []


def _outliers(found: Audit) -> list[Section]:
    far = [
        outlier_card(_example(found, row), neighbors=_near(found, row))
        for row in found.outliers[:MOST_CARDS]
    ]
    blank = [Card([_example(found, row)]) for row in found.blanks[:MOST_CARDS]]
    kinds = (
        ("Outliers", "These lie far from all other rows. Rare is not wrong.", far, found.outliers),
        ("Blank images", "These are of one colour, or nearly.", blank, found.blanks),
    )
    return [
        Section(title, [text, *_only_some(len(cards), len(rows))], cards=cards)
        for title, text, cards, rows in kinds
        if cards
    ]


def _only_some(shown: int, count: int) -> list[str]:
    more = f"Here are the first {shown} of {count:,}; the column finding of rows.csv marks all."
    return [more] if shown < count else []


def _example(found: Audit, row: int) -> Example:
    return Example(found.rows, int(row), str(found.split[row]) if len(found.data.rows) > 1 else "")


def _near(found: Audit, row: int) -> list[Example]:
    return [_example(found, other) for other in found.neighbors.indices[row, :SHOWN_NEIGHBORS]]
