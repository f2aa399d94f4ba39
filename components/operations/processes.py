"""Child processes that are restarted when they die, and that never outlive their parent."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from ..progress import say

GRACE_SECONDS = 15
STEADY_SECONDS = 60
"""A child that lived this long is restarted at once. One that keeps dying waits longer, up to this."""


def spawn(
    module: str,
    arguments: Sequence[object],
    environment: Mapping[str, str] | None = None,
    descriptors: Sequence[int] = (),
) -> subprocess.Popen[bytes]:
    """Run a module that calls `end_with_parent`, in a process group of its own."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *map(str, arguments)],
        env=environment,
        pass_fds=descriptors,
        stdin=subprocess.PIPE,
        stdout=2,
        start_new_session=True,
    )


def end_with_parent() -> None:
    """However the parent dies, the kernel closes its end of this process's standard input."""

    def wait() -> None:
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=wait, name="lifeline", daemon=True).start()


def stop(process: subprocess.Popen[bytes], grace: float = GRACE_SECONDS) -> None:
    """Ask a child to end, then kill whatever is left of its group."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(grace)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


class Service:
    def __init__(
        self,
        module: str,
        arguments: Sequence[object],
        environment: Mapping[str, str],
        descriptors: Sequence[int] = (),
    ) -> None:
        """The first argument is also its name."""
        self.name = arguments[0]
        self._spawn = partial(spawn, module, arguments, environment, descriptors)
        self._process: subprocess.Popen[bytes] | None = None
        self._start_at, self._pause = time.monotonic(), 0.0

    def keep_running(self) -> None:
        now = time.monotonic()
        if self._process and (code := self._process.poll()) is not None:
            self.stop()
            steady = now - self._start_at > STEADY_SECONDS
            self._pause = 0 if steady else min(2 * self._pause + 1, STEADY_SECONDS)
            self._start_at = now + self._pause
            say(f"The {self.name} process ended with status {code}. It starts again in {self._pause:.0f} s.")
        if not self._process and now >= self._start_at:
            self._process = self._spawn()

    def stop(self) -> None:
        if self._process:
            stop(self._process)
            self._process = None
