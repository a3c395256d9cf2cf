"""Running programs apart from the user's PostgreSQL environment and locale, and file locks."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from .errors import PgaioError, tail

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
        done = subprocess.run(
            command,
            env=environment(env),
            cwd=cwd,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=timeout,
            user=owner[0] if owner else None,
            group=owner[1] if owner else None,
            extra_groups=[] if owner else None,
        )
    except subprocess.TimeoutExpired:
        raise PgaioError(f"{name} did not finish within {timeout:g} s") from None
    except OSError as error:
        raise PgaioError(f"cannot run {command[0]}: {error.strerror}") from None
    if code := done.returncode:
        ending = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        raise PgaioError(f"{name} {ending}:\n{tail(done.stdout + done.stderr)}")
    return done.stdout or done.stderr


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
        fcntl.flock(descriptor, fcntl.LOCK_EX)
