"""Running each check on one package, and deciding whose fault a failure is."""

import tempfile
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from shoal.course.check import calls
from shoal.course.check.cases import Call
from shoal.course.check.catalog import CHECKS, Check
from shoal.course.check.hints import agree, explain, in_situation, looks_unwritten
from shoal.course.check.messages import Reply, Request
from shoal.course.check.process import StudentProcess
from shoal.text import listing

Status = Literal["right", "wrong", "not written", "error"]

CALL_SECONDS = 3.0  # a call takes milliseconds
IMPORT_SECONDS = 15.0  # a file may import Matplotlib or SciPy, from a slow disk
# A vectorised form is some ten times faster on its workload, so noise does not carry it past this.
SLOW_SHARE = 0.7


@dataclass(frozen=True)
class Result:
    name: str
    status: Status
    hint: str = ""


def check_package(package: Path) -> list[Result]:
    with (
        tempfile.TemporaryDirectory(prefix="shoal-check-", ignore_cleanup_errors=True) as scratch,
        closing(StudentProcess(package, Path(scratch))) as process,
    ):
        judge = _Judge(process)
        for check in CHECKS:
            if result := judge.judge(check):
                judge.results[check.name] = result
        return list(judge.results.values())


class _Judge:
    def __init__(self, process: StudentProcess) -> None:
        self.process = process
        self.results: dict[str, Result] = {}
        self.broken: dict[str, Reply] = {}  # the modules that cannot be imported

    def judge(self, check: Check) -> Result | None:
        """None for what this year's package does not have."""
        if not (self.process.package / check.file).is_file():
            return _lacking(check, f"There is no {check.file}.")
        found = self.broken.get(check.module) or self._import(check)
        if found.failure == "absent":
            return _lacking(check, f"{check.file} has no {check.target}.")
        if found.failure:
            self.broken[check.module] = found
            return Result(check.name, "error", f"{check.file} cannot be imported. {found.message}")
        result = self._by_itself(check)
        if result.status == "right" and check.workload:
            return replace(result, hint=f"{result.hint} {self._speed_remark(check)}".strip())
        return result

    def _import(self, check: Check) -> Reply:
        request = Request(check.module, check.target, calls.exists, {}, IMPORT_SECONDS)
        return self.process.ask(request)

    def _by_itself(self, check: Check) -> Result:
        """Judge with the reference in place of the faulty functions that this one depends on."""
        faulty = [
            self.results[name]
            for name in (*check.calls, check.forward)
            if name in self.results and self.results[name].status != "right"
        ]
        if not faulty:
            return self._run(check)[0]
        # What is in error might hang again, so it is not run.
        runnable = all(result.status != "error" for result in faulty)
        own = self._run(check)[0] if runnable else None
        if own and own.status == "right":
            return own

        # A forward pass and its backward pass share a cache, so they are replaced together.
        names = {result.name for result in faulty}
        names |= {_other_pass(name) for name in names}
        names -= {check.name, check.forward} if check.calls else {check.name}
        alone, reached = self._run(check, names)
        faulty = [r for r in faulty if r.name in reached or r.name == check.forward]
        if not faulty:
            return alone
        others = listing([f"{result.name} ({result.status})" for result in faulty], len(faulty))
        if alone.status == "right":
            if check.given and any(result.status == "not written" for result in faulty):
                return Result(check.name, "not written", f"It waits for {others}.")
            hint = f"Right by itself. The fault lies in what it depends on: {others}."
            return Result(check.name, "right", hint)
        if check.forward and not check.calls:  # the reference's cache may not be what it expects
            if own is None and alone.status != "not written":
                return Result(check.name, "error", f"It cannot be judged without {others}.")
            alone = own or alone
        if alone.status == "not written":
            return alone
        return replace(alone, hint=f"{alone.hint} First mend what it depends on: {others}.")

    def _run(self, check: Check, replaced: Collection[str] = ()) -> tuple[Result, set[str]]:
        """The verdict of the first case that fails; and which of `replaced` were called."""
        reached: set[str] = set()
        unwritten: list[str] = []
        remarks = []

        def verdict(status: Status, hint: str = "") -> tuple[Result, set[str]]:
            return Result(check.name, status, hint), reached

        for case in check.cases:
            reply = self._ask(check, case.call, case.arguments, replaced)
            reached |= reply.reached
            if reply.failure in ("stub", "absent"):
                return verdict("not written")
            if reply.failure and case.remark:
                remarks.append(in_situation(case, reply.message))
                continue
            if reply.failure:
                return verdict("error", in_situation(case, reply.message))
            differ = [
                name
                for name, expected in case.expected.items()
                if not agree(reply.outputs.get(name), expected, case.tolerance)
            ]
            if case is check.cases[0]:
                unwritten = [n for n in differ if looks_unwritten(reply.outputs.get(n), case)]
                if len(unwritten) == len(case.expected) and not reply.changed:
                    return verdict("not written")
            wrong = [name for name in differ if name not in unwritten]
            faults = [explain(case, reply.outputs, wrong)] if wrong else []
            if reply.changed:
                faults.append(
                    f"It changes its input {listing(reply.changed)} in place, "
                    "and the caller still needs it."
                )
            if faults and not case.remark:
                return verdict("wrong", " ".join(faults))
            remarks += faults
        if unwritten:
            return verdict("not written", f"Still to write: {listing(unwritten)}.")
        return verdict("right", " ".join(remarks))

    def _ask(
        self, check: Check, call: Call, arguments: Mapping[str, Any], replaced: Collection[str] = ()
    ) -> Reply:
        if self.process.child is None:  # importing again must not count against the call's time
            self._import(check)
        return self.process.ask(
            Request(check.module, check.target, call, arguments, CALL_SECONDS, frozenset(replaced))
        )

    def _speed_remark(self, check: Check) -> str:
        loops = next(other for other in CHECKS if other.target == check.loops)
        if check.workload is None or loops.name not in self.results:
            return ""
        if self.results[loops.name].status != "right":
            return ""
        call, arguments = check.workload()
        timing = {"call": call, "arguments": arguments, "loops": loops.target}
        reply = self._ask(check, calls.seconds, timing)
        if reply.failure:
            return ""
        fast, slow = (float(np.asarray(reply.outputs[form])) for form in ("vectorised", "loops"))
        if fast < SLOW_SHARE * slow:
            return ""
        return (
            f"It is little or no faster than {loops.name} ({1000 * fast:.1f} ms against "
            f"{1000 * slow:.1f} ms): is a loop left in it, or a very large temporary array?"
        )


def _lacking(check: Check, hint: str) -> Result | None:
    return None if check.optional else Result(check.name, "not written", hint)


def _other_pass(name: str) -> str:
    if name.endswith("forward"):
        return name.replace("forward", "backward")
    return name.replace("backward", "forward")
