"""Which rows of a run train, validate and test, and by which score settings are compared."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from sklearn.model_selection import KFold

from shoal.data import splits
from shoal.data.dataset import Dataset
from shoal.data.rows import Rows
from shoal.data.splits import Splitter
from shoal.estimators import Model
from shoal.tuning import Sweep
from shoal.tuning.sharing import Folds
from shoal.workflows.counts import is_unbalanced
from shoal.workflows.embedding import Embedded
from shoal.workflows.recipes import Recipe

SCORINGS = {"accuracy": "accuracy", "balanced": "balanced_accuracy", "log-loss": "neg_log_loss"}
FOLDS_BELOW, FIVE_FOLDS_BELOW = 10_000, 1000  # rows


@dataclass(frozen=True)
class Search:
    """How each recipe's grid is searched."""

    seed: int = 0
    folds: int | None = None  # None for one validation set
    contiguous: bool = False
    draws: int | None = None
    halving: bool = False
    log: Path | None = None
    # These are left out of the text from which `tune` names its folder.
    splitter: type[Splitter] = field(default=Splitter, repr=False)
    score: str = field(default="accuracy", repr=False)  # one of SCORINGS
    validates: bool = field(default=True, repr=False)

    @classmethod
    def suiting(cls, data: Dataset, seed: int, score: str | None) -> Search:
        """`train`'s own choice: folds for few rows, and balanced accuracy for rare classes."""
        rows = data.rows["train"]
        search = cls(seed, score=score or ("balanced" if is_unbalanced(rows) else "accuracy"))
        if "val" in data.rows:
            return search
        examples = splits.examples_per_class(rows)
        if examples < 2 or "test" not in data.rows:
            return replace(search, validates=False)
        if len(rows) >= FOLDS_BELOW:
            return search
        return replace(search, folds=min(5 if len(rows) < FIVE_FOLDS_BELOW else 3, examples))

    def sweep(self, recipe: Recipe) -> Sweep:
        return Sweep(
            recipe.estimator,
            recipe.grid,
            cv=KFold(self.folds or 5) if self.contiguous else self.folds,
            scoring=SCORINGS[self.score],
            n_iter=self.draws,
            halving=self.halving,
            log=self.log,
            random_state=self.seed,
        )


@dataclass(frozen=True, eq=False)
class Parts:
    """The rows of a run, by their use."""

    folds: Folds | None  # None if the rows are too few to hold any out
    everything: Rows  # all that a saved model may learn from
    scarce: bool  # whether a winner should train again on `everything`
    test: Rows | None
    embedded: Embedded | None = None  # if the rows are embeddings of the data's images

    @classmethod
    def of(cls, data: Dataset, search: Search, recipe: Recipe) -> Parts:
        rows = data.rows["train"].with_classes()
        test = data.checked_rows("test") if "test" in data.rows else None
        if not search.validates:
            return cls(None, rows, True, test)
        if search.folds or search.contiguous:
            rows = replace(rows, groups=None) if search.contiguous else rows
            return cls(search.sweep(recipe).folds(rows, None, search.seed), rows, True, test)
        if "val" in data.rows:
            train, val, scarce = rows, data.checked_rows("val"), False
        else:
            share = splits.validation_share(data.rows["train"])
            train, val = search.splitter(search.seed).hold_out(data.rows["train"], share)
            scarce = share == splits.VAL_SHARE
        train = train.with_classes()
        val = val.with_classes(train.classes)
        if (val.labels < 0).all():
            raise ValueError(f"{data.name}: train has none of the classes of the validation rows")
        return cls(search.sweep(recipe).folds(train, val, search.seed), rows, scarce, test)

    def through(self, embedded: Embedded) -> Parts:
        """The same parts of the rows' embeddings."""
        folds, convert = self.folds, embedded.rows_for
        if folds:
            each = [replace(f, train=convert(f.train), val=convert(f.val)) for f in folds.each]
            val = folds.val and convert(folds.val)
            folds = Folds(convert(folds.train), val, folds.positions, each)
        test = self.test and convert(self.test)
        return Parts(folds, convert(self.everything), self.scarce, test, embedded)

    def on_inputs(self, model: Model) -> Model:
        """A model that was fitted on these rows, as one that takes the data's own inputs."""
        return self.embedded.on_images(model) if self.embedded else model
