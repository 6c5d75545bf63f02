"""Watching a job while it runs, and finding what it leaves behind."""

import contextlib
import os
import signal
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from support.build import Word, environment

T = TypeVar("T")


def wait_until(condition: Callable[[], T], what: str, seconds: float = 60) -> T:
    deadline = time.monotonic() + seconds
    pause = 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(pause)
        pause = min(2 * pause, 0.1)
    return value


def status_field(pid: int, name: str) -> str:
    """A field of /proc/PID/status, such as "State"; empty if the process has gone."""
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith(f"{name}:"):
                return line.split(maxsplit=1)[1]
    return ""


class Running(subprocess.Popen[bytes]):
    """A command with pipes to it. A variable marks it and all of its descendants."""

    def __init__(
        self,
        command: Sequence[Word],
        env: Mapping[str, str] | None,
        **options: Any,  # noqa: ANN401
    ) -> None:
        self.mark = uuid.uuid4().hex
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        marked = environment({"TEST_JOB": self.mark, **(env or {})})
        super().__init__([str(word) for word in command], env=marked, **(pipes | options))

    def processes(self, name: str | None = None) -> list[int]:
        found = []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as variables:
                if self.mark.encode() in variables.read():
                    found.append(int(pid))
        return [pid for pid in found if name in (None, status_field(pid, "Name"))]

    def lines(self, count: int) -> list[str]:
        assert self.stdout
        return [self.stdout.readline().decode() for _ in range(count)]

    def finish(self) -> tuple[int, str]:
        """The status and the standard error, once no process of the job is left."""
        _, errors = self.communicate(timeout=60)
        wait_until(lambda: not self.processes(), "the job's last process to end", 30)
        return self.returncode, (errors or b"").decode()


@contextlib.contextmanager
def running(
    *command: Word,
    env: Mapping[str, str] | None = None,
    **options: Any,  # noqa: ANN401
) -> Iterator[Running]:
    with Running(command, env, **options) as job:
        try:
            yield job
        finally:
            job.kill()
            for pid in job.processes():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
