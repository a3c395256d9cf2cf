"""Running programs apart from the user's PostgreSQL environment and locale, and file locks."""

import fcntl
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from .errors import PgaioError, tail
from .signals import check_stop, on_stop

Say = Callable[[str], None]
"""Shows one line of progress."""

Owner = tuple[int, int]
"""The user and group id to run as."""

_SETPRIV = shutil.which("setpriv") if shutil.which("runuser") else None
"""util-linux's; BusyBox has one that cannot change the user."""


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Our environment without what could redirect a program or translate its output."""
    dropped = ("PG", "PSQL", "LC_", "LANG")
    kept = {key: os.environ[key] for key in os.environ if not key.startswith(dropped)}
    return {**kept, "LC_ALL": "C", **(extra or {})}


def run(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    owner: Owner | None = None,
    timeout: float | None = 60,
    stdin: str = "",
) -> str:
    """Run a program to its end. Returns its standard output, or else its standard error."""
    name = Path(command[0]).name
    if owner and _SETPRIV:
        # To change the user itself, Python must copy our whole process: a tenth of a sample's cost.
        ids = (f"--reuid={owner[0]}", f"--regid={owner[1]}", "--clear-groups", "--")
        command, owner = [_SETPRIV, *ids, *command], None
    try:
        with started(
            command,
            env=environment(env),
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="surrogateescape",
            user=owner[0] if owner else None,
            group=owner[1] if owner else None,
            extra_groups=[] if owner else None,
        ) as process:
            output, errors = process.communicate(stdin, timeout)
    except subprocess.TimeoutExpired:
        raise PgaioError(f"{name} did not finish within {timeout:g} s") from None
    except OSError as error:
        raise PgaioError(f"cannot run {command[0]}: {error.strerror}") from None
    if code := process.returncode:
        ending = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        raise PgaioError(f"{name} {ending}:\n{tail(output + errors)}")
    return str(output or errors)


@contextmanager
def started(
    command: Sequence[str | Path], patience: float = 1, **options: Any
) -> Iterator[subprocess.Popen[Any]]:
    """A program that ends with the block or at a stop, with its children, in `patience` seconds."""
    with subprocess.Popen(command, **options) as process:
        try:
            with on_stop(partial(_end, process, patience)):
                _check_thread()
                yield process
        finally:
            _end(process, patience)
    _check_thread()


def _check_thread() -> None:
    """The main thread knows of a stop, and may need programs to clear up."""
    if threading.current_thread() is not threading.main_thread():
        check_stop()


def _end(process: subprocess.Popen[Any], patience: float) -> None:
    """Gently at first, so that it can clear up. What has left our session is not its to end."""
    if process.poll() is not None:
        return
    family = []
    with suppress(psutil.NoSuchProcess):
        family = [top := psutil.Process(process.pid), *top.children(recursive=True)]
        family = [top, *filter(_is_in_our_session, family[1:])]
    for how, seconds in ((signal.SIGTERM, patience), (signal.SIGKILL, 0.5)):
        for member in family:
            with suppress(psutil.Error):
                member.send_signal(how)
        deadline = time.monotonic() + seconds
        while any(map(is_alive, family)) and time.monotonic() < deadline:
            time.sleep(0.01)


def _is_in_our_session(process: psutil.Process) -> bool:
    try:
        return os.getsid(process.pid) == os.getsid(0)
    except OSError:
        return False


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def try_lock(descriptor: int) -> bool:
    """Take an exclusive lock if it is free. The kernel drops it when its holder dies."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def wait_for_lock(descriptor: int, say: Say, waiting: str) -> None:
    if not try_lock(descriptor):
        say(waiting)
        while not try_lock(descriptor):
            check_stop()
            time.sleep(0.05)
