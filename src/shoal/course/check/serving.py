"""The child process's loop: take a request, run the student's code, and say what happened."""

import ast
import faulthandler
import inspect
import os
import pickle
import textwrap
import traceback
from importlib import import_module
from pathlib import Path
from types import FrameType

import numpy as np

from shoal.course.check.calls import Absent, BadReturn, Caller
from shoal.course.check.limits import OUT_OF_MEMORY, limit_memory
from shoal.course.check.loading import install, replacing
from shoal.course.check.messages import Reply, Request
from shoal.text import shortened


def serve(package: Path, log: Path) -> None:
    """Requests come on standard input until it ends. A hang or a crash leaves a trace in `log`."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):  # the student's input() and print() must not touch the messages
        os.dup2(nowhere, stream)
    install(package)
    limit_memory()
    with log.open("w") as trace:
        faulthandler.enable(trace)
        while requests.peek(1):
            request = pickle.load(requests)
            faulthandler.dump_traceback_later(request.seconds, file=trace, exit=True)
            reply = _answer(request, package)
            faulthandler.cancel_dump_traceback_later()
            pickle.dump(reply, replies)
            replies.flush()


def _answer(request: Request, package: Path) -> Reply:
    reached: set[str] = set()
    np.random.seed(0)
    try:
        caller = Caller(import_module(f"cs231n.{request.module}"))
        with replacing(request.replaced, reached):
            outputs = caller.run(request.call, request.name, request.arguments)
        return Reply(outputs, caller.changed(), frozenset(reached))
    except Absent:
        return Reply(failure="absent")
    except BadReturn as error:
        return Reply(reached=frozenset(reached), failure="error", message=str(error))
    except BaseException as error:  # sys.exit too
        return _failure(error, package, frozenset(reached))


def _failure(error: BaseException, package: Path, reached: frozenset[str]) -> Reply:
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename).is_relative_to(package)
    ]
    place = ""
    if isinstance(error, SyntaxError) and error.filename:
        place = f" ({Path(error.filename).name}, line {error.lineno})"
    elif frames:
        frame, line = frames[-1]
        place = f" ({Path(frame.f_code.co_filename).name}, line {line}, in {frame.f_code.co_name})"
    if isinstance(error, MemoryError):
        return Reply(reached=reached, failure="memory", message=f"It {OUT_OF_MEMORY}{place}.")
    unfinished = isinstance(error, NameError | TypeError) and frames and _is_stub(frames[-1][0])
    if isinstance(error, NotImplementedError) or unfinished:
        return Reply(reached=reached, failure="stub")
    return Reply(reached=reached, failure="error", message=f"{_words(error)}{place}.")


def _words(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        # With nothing to read, the debugger exits.
        frames = traceback.walk_tb(error.__traceback__)
        modules = [frame.f_globals.get("__name__") for frame, _ in frames]
        return "It stops in the debugger" if "pdb" in modules else "It calls exit()"
    if isinstance(error, EOFError):
        return "It waits for input()"
    if isinstance(error, SyntaxError):
        return f"{type(error).__name__}: {error.msg}"
    text = " ".join("".join(traceback.format_exception_only(error))[:10_000].split())
    return shortened(text, 240).rstrip(".")


def _is_stub(frame: FrameType) -> bool:
    """Whether a function computes nothing, like one that returns names that it never set."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(frame)))
    except OSError, SyntaxError:
        return False
    work = ast.Call | ast.BinOp | ast.AugAssign | ast.Compare | ast.Subscript
    is_function = frame.f_code.co_name != "<module>"
    return is_function and not any(isinstance(node, work) for node in ast.walk(tree))
