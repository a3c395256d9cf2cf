"""Where results go. Paths are checked before the work starts, and no output costs another.

An output is a file, which is replaced in one step, or a stream: `-`, a pipe, a terminal, or a link
to one of these or to an open descriptor.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from .errors import PgaioError
from .files import write_text
from .signals import interruptible, uninterrupted

STANDARD_OUTPUT = Path("-")

Output = tuple[Path | None, Callable[[], str]]
"""Where to write, or None if it was not asked for, and what makes the text."""


def check_outputs(
    files: Mapping[str, Path | None],
    *,
    folders: Mapping[str, Path | None] | None = None,
    inputs: Iterable[Path] = (),
) -> None:
    """Refuse outputs that cannot be written, or that would destroy an input or each other.

    The keys name the outputs as the user did, such as `--json`. Nothing is created.
    """
    taken = {_place(path): f"the input {path}" for path in inputs}
    taken |= {path.resolve(): what for path, what in taken.items() if path.exists()}
    for option, path in files.items():
        if path and not is_stream(path):
            _check_file(option, path)
            for other, what in taken.items():
                if _place(path).is_relative_to(other) or other.is_relative_to(_place(path)):
                    raise PgaioError(f"{option}: {path} clashes with {what}; choose another path")
            taken[_place(path)] = option
        elif path and _descriptor(path) is None and not os.access(path, os.W_OK):
            raise PgaioError(f"{option}: cannot write {path}: Permission denied")
    for option, path in (folders or {}).items():
        if path:
            _check_folder(option, path)
            for other, what in taken.items():
                if Path(os.path.realpath(path)).is_relative_to(other):
                    raise PgaioError(f"{option}: {path} clashes with {what}; choose another path")


def write_outputs(outputs: Iterable[Output], store: Callable[[], object] | None = None) -> None:
    """Write every output that can be written, then raise one error for those that failed.

    `store` updates the baselines, which write themselves. It is guarded like an output.
    """
    wanted = [(path, make) for path, make in outputs if path]
    streams = [(path, make) for path, make in wanted if is_stream(path)]
    failures = []

    @contextmanager
    def attempt(what: object) -> Iterator[None]:
        try:
            yield
        except PgaioError as error:
            failures.append(str(error))
        except Exception as error:  # Not even a fault in one report may cost the others.
            failures.append(f"cannot write {what}: {type(error).__name__}: {error}")

    with uninterrupted():
        for path, make in wanted:
            if (path, make) not in streams:
                with attempt(path):
                    write_text(path, make())
        if store:
            with attempt("the baselines"):
                store()
    # Last, and open to signals, because a pipe's reader may never come.
    for path, make in streams:
        with attempt(path):
            _write_stream(path, make())
    if failures:
        raise PgaioError("\n".join(failures))


def abandon(stream: TextIO) -> None:
    """What it could not write would fail again at each later write, and as Python exits."""
    with suppress(OSError), open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
        stream.flush()


def is_stream(path: Path) -> bool:
    with suppress(OSError):
        return _descriptor(path) is not None or path.is_fifo() or path.is_char_device()
    return False


def _descriptor(path: Path) -> int | None:
    """Our own open descriptor, if `path` leads to one as /dev/stdout does."""
    if path == STANDARD_OUTPUT:
        return 1
    with suppress(OSError):
        for _ in range(40):  # The kernel follows no more links than this.
            target = path.readlink()
            if _place(path).parent == Path("/proc/self/fd").resolve():
                return int(path.name)
            path = path.parent / target
    return None


def _write_stream(path: Path, text: str) -> None:
    descriptor = _descriptor(path)
    try:
        with interruptible():
            if path == STANDARD_OUTPUT:
                print(text, end="", flush=True)
                return
            sys.stdout.flush()
            target = path if descriptor is None else os.dup(descriptor)
            with open(target, "w", encoding="utf-8", errors="replace", newline="") as stream:
                stream.write(text)
    except OSError as error:
        if path == STANDARD_OUTPUT:
            abandon(sys.stdout)
        # After a broken pipe the reader has all that it wants, as `head` does.
        if not isinstance(error, BrokenPipeError):
            name = "standard output" if path == STANDARD_OUTPUT else path
            raise PgaioError(f"cannot write {name}: {error.strerror}") from None
    except KeyboardInterrupt:
        raise PgaioError(f"cannot write {path}: interrupted while waiting for a reader") from None


def _place(path: Path) -> Path:
    """What writing to `path` replaces: links among its folders are followed, a last one is not."""
    return Path(os.path.realpath(path.parent), path.name)


def _check_file(option: str, path: Path) -> None:
    _check_folder(option, path.parent)
    if len(os.fsencode(path.name)) > os.pathconf("/", "PC_NAME_MAX"):
        raise PgaioError(f"{option}: cannot write {path}: File name too long")
    if os.path.exists(path) and not path.is_file():
        found = "a folder" if path.is_dir() else "not a regular file"
        raise PgaioError(f"{option}: {path} is {found}; expected the name of a file")


def _check_folder(option: str, folder: Path) -> None:
    """Only making a file proves that one can be made: root passes every check of permissions."""
    folder = folder.absolute()
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise PgaioError(f"{option}: cannot write in {existing}: {error.strerror}") from None
