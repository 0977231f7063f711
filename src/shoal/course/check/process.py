"""The parent's side of the child process: starting it, asking it, and replacing it when it dies."""

import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from shoal.course.check import worker
from shoal.course.check.limits import OUT_OF_MEMORY, OUT_OF_MEMORY_STATUS
from shoal.course.check.messages import Reply, Request

# The child ends itself when its time is up. The parent waits so much longer, for its start too.
GRACE_SECONDS = 20.0
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "MPLBACKEND": "Agg",
    "PYTHONBREAKPOINT": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONIOENCODING": "utf-8:replace",
    "PYTHONWARNINGS": "ignore",
}


class StudentProcess:
    """Runs one package's code, with `scratch` as its working folder."""

    def __init__(self, package: Path, scratch: Path) -> None:
        self.package, self.scratch = package.resolve(), scratch
        self.log = scratch / "trace.txt"
        self.child: subprocess.Popen[bytes] | None = None

    def ask(self, request: Request) -> Reply:
        child = self.child = self.child or self._start()
        assert child.stdin is not None
        assert child.stdout is not None
        timer = threading.Timer(request.seconds + GRACE_SECONDS, _kill, [child])
        timer.start()
        try:
            pickle.dump(request, child.stdin)
            child.stdin.flush()
            reply: Reply = pickle.load(child.stdout)
        except EOFError, OSError, pickle.UnpicklingError:
            with suppress(subprocess.TimeoutExpired):
                child.wait(1)
            self.close()
            overdue = timer.finished.is_set()
            return Reply(failure="error", message=self._ending(request, child.returncode, overdue))
        finally:
            timer.cancel()
        if reply.failure == "memory":  # it may still hold what it took
            self.close()
        return reply

    def close(self) -> None:
        if self.child is not None:
            with suppress(OSError), self.child:
                _kill(self.child)
            self.child.wait()
            self.child = None

    def _start(self) -> subprocess.Popen[bytes]:
        self.log.write_text("")
        return subprocess.Popen(
            [sys.executable, "-P", worker.__file__, self.package, self.log],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self.scratch,
            env=os.environ | ENVIRONMENT,
            start_new_session=True,
        )

    def _ending(self, request: Request, status: int, overdue: bool) -> str:
        """Why the child died, and at which of the student's lines."""
        trace = self.log.read_text("ascii", "replace") if self.log.exists() else ""
        # The trace starts at the innermost call, and spells a path in ASCII.
        folder = re.escape(str(self.package).encode("ascii", "backslashreplace").decode())
        frame = re.search(rf'File "{folder}.*?(\w+\.py)", line (\d+) in (\S+)', trace)
        place = " ({}, line {}, in {})".format(*frame.groups()) if frame else ""
        if overdue or trace.startswith("Timeout"):
            return f"It was still running after {request.seconds:g} s{place}: is a loop endless?"
        if status == OUT_OF_MEMORY_STATUS:
            return f"It {OUT_OF_MEMORY}."
        return f"Python crashed or was ended, with status {status}{place}."


def _kill(child: subprocess.Popen[bytes]) -> None:
    """The child and, where there are process groups, whatever it started."""
    if sys.platform == "win32":
        child.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
