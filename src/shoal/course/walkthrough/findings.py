"""What a walk through the course has found, and how far each finding can be trusted."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from shoal.report.scores import interval
from shoal.report.tables import Table

Row = tuple[str, str, str, str]


class Accuracies(NamedTuple):
    train: float
    val: float

    @property
    def gap(self) -> float:
        return self.train - self.val

    def cells(self) -> tuple[str, str]:
        return f"{self.train:.1%}", f"{self.val:.1%}"


class Findings:
    """Each method records a finding for results.json, and returns its row in a table."""

    def __init__(self, is_cifar: bool) -> None:
        self.is_cifar = is_cifar
        self.checks: list[dict[str, Any]] = []

    def measured(self, name: str, value: Any, shown: str) -> Row:
        """A finding of which the course expects nothing."""
        self._record(name, value, "", None)
        return name, shown, "", ""

    def check(self, name: str, value: Any, shown: str, expected: str, ok: object) -> Row:
        self._record(name, value, expected, bool(ok))
        return name, shown, expected, "met" if ok else "MISSED"

    def duration(self, name: str, seconds: float) -> Row:
        shown = f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
        return self.measured(name, seconds, shown)

    def difference(self, name: str, value: float, digits: int) -> Row:
        """Between two ways to compute one thing, which should agree to so many `digits`."""
        return self.check(name, value, f"{value:.1g}", f"below 1e-{digits}", value < 10**-digits)

    def published(self, name: str, value: Any, shown: str, on_cifar: str) -> Row:
        """A figure that the course prints for CIFAR-10, to be met exactly."""
        if not self.is_cifar:
            return self.measured(name, value, shown)
        return self.check(name, value, shown, on_cifar, shown == on_cifar)

    def accuracy(self, name: str, value: float, count: int, on_cifar: float | None = None) -> Row:
        """An accuracy on `count` rows. Any that is below the course's is a miss."""
        if on_cifar is None or not self.is_cifar:
            return self.measured(name, value, f"{value:.1%}")
        expected, shown = f"{on_cifar:.0%} or more", f"{value:.1%}"
        if value >= on_cifar:
            return self.check(name, value, shown, expected, True)
        shortfall, allowance = on_cifar - value, noise(on_cifar, count)
        self._record(name, value, expected, False, within_noise=shortfall <= allowance)
        where = "within" if shortfall <= allowance else "beyond"
        outcome = f"MISSED by {points(shortfall)}, {where} the noise of {points(allowance)}"
        return name, shown, expected, outcome

    def change(self, name: str, before: float, after: float, rises: bool, allowance: float) -> Row:
        """A share that should rise, or fall. A move within `allowance` could be chance."""
        ok = after > before if rises else after < before
        small, expected = abs(after - before) <= allowance, "rises" if rises else "falls"
        self._record(name, [before, after], expected, bool(ok), within_noise=small)
        outcome = "met" if ok else "MISSED"
        if small:
            outcome += f", but the move is within the noise of {points(allowance)}"
        return name, f"{before:.1%} → {after:.1%}", expected, outcome

    def steps(self, heading: str, steps: Mapping[str, Accuracies], count: int) -> Table:
        """Runs that each differ from the one before in one thing, with what that thing gained."""
        rows, before = [], None
        for name, found in steps.items():
            self._record(f"Validation accuracy: {name}", found.val, "", None)
            gain = "" if before is None else gain_text(before.val, found.val, count)
            rows.append((name, *found.cells(), gain))
            before = found
        headers = heading, ">Training accuracy", ">Validation accuracy", "Gain over the row above"
        return Table(headers, rows)

    @property
    def verdict(self) -> str:
        judged = [check for check in self.checks if check["passed"] is not None]
        missed = [check for check in judged if not check["passed"]]
        text = f"{len(judged) - len(missed)} of {len(judged)} results are as the course expects."
        if narrow := sum(check["within_noise"] for check in judged if check["passed"]):
            text += f" For {narrow} of those, the effect is smaller than the sampling noise."
        if missed:
            close = sum(check["within_noise"] for check in missed)
            text += f" Missed: {len(missed)}"
            if close:
                text += f" ({'all' if close == len(missed) else close} within the sampling noise)"
            text += "."
        if not self.is_cifar:
            text += " The course's accuracies are for CIFAR-10, and are left out."
        return text

    def _record(
        self, name: str, value: Any, expected: str, passed: bool | None, within_noise: bool = False
    ) -> None:
        found = {"name": name, "value": value, "expected": expected, "passed": passed}
        self.checks.append(found | {"within_noise": bool(within_noise)})


def table(rows: list[Row], title: str = "") -> Table:
    if not any(expected for _, _, expected, _ in rows):
        return Table(("Measurement", ">Found"), [row[:2] for row in rows], title=title)
    return Table(("Measurement", ">Found", ">Expected", "Outcome"), rows, title=title)


def noise(accuracy: float, count: int) -> float:
    """Half the width of the 95% interval of an accuracy that was measured on `count` rows."""
    low, high = interval(accuracy, count)
    return (high - low) / 2


def points(share: float) -> str:
    return f"{100 * share:.1f} points".replace("-", "−")


def gain_text(before: float, after: float, count: int) -> str:
    text = f"{100 * (after - before):+.1f} points".replace("-", "−")
    return text if abs(after - before) > noise(before, count) else f"{text}, within the noise"
