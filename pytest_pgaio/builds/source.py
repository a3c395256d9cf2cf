"""Builds from a git checkout, made incrementally in the cache."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..system.cache import Cache
from ..system.errors import PgaioError, tail
from ..system.process import environment, run
from .build import Build, cached, digest_of
from .checkout import Checkout
from .keep import keep

PREFIX = "/pgaio"
MESON_OPTIONS = (
    f"--prefix={PREFIX}",
    "--libdir=lib",
    "--buildtype=plain",
    "-Doptimization=2",
    "-Dcassert=false",
    "--auto-features=disabled",
)
LINE_TABLES = "-g1"
"""Says which lines have code, and changes none of it."""
MOST_FILES = 300
"""A larger diff is no patch, and would take long to read."""
INSTALL_LINE = (
    "apt-get install gcc meson ninja-build flex bison pkg-config perl liburing-dev "
    "(on Fedora: dnf install gcc meson ninja-build flex bison pkgconf perl liburing-devel)"
)


class CompileError(PgaioError):
    """The tree is at fault, not the machine."""


def compile_tree(cache: Cache, checkout: Checkout, revision: str | None = None) -> Build:
    """Build a revision, or the working tree with its uncommitted changes."""
    commit = checkout.commit(revision or "HEAD")
    version = re.search(r"version: '(\d+)", checkout.git("show", f"{commit}:meson.build"))
    # One build folder serves every tree of a major version, so only what differs is compiled.
    name = f"{version[1] if version else 0}-{toolchain()}"
    area = cache.get("sources", name, _new_area)
    with cache.lock(f"compiling-{name}") as lock:
        committed = checkout.git("rev-parse", f"{commit}^{{tree}}")
        tree = committed if revision else _working_tree(area, checkout)
        known = area / "built" / tree
        build = cached(cache, known.read_text()) if known.exists() else None
        if not build:
            cache.say(f"building {revision or 'the working tree'} of {checkout.path}")
            _check_out(area, checkout, tree)
            build = _compile(cache, area, lock)
        known.write_text(build.info.cache_name)
    return build.with_info(
        origin="source",
        commit=commit,
        modified=tree != committed,
        branch=None if revision else checkout.branch(),
        commit_time=checkout.commit_time(commit),
        depth=checkout.depth(commit),
    )


def source_diffs(
    cache: Cache, checkout: Checkout, old: Build, new: Build
) -> dict[str, list[str]] | None:
    """Every line of each C file that differs, after a space, a plus or a minus.

    None unless both were compiled here from trees that are still at hand, and not far apart.
    """
    area = cache.find("sources", f"{new.info.major}-{toolchain()}")
    trees = [tree for build in (old, new) if area and (tree := _tree_of(area, checkout, build))]
    if not area or len(trees) < 2:
        return None

    def compare(*arguments: str) -> str:
        command = ("diff-tree", "-r", *trees, *arguments)
        return _git(area, area / "src", "comparing", *command, **_borrowing(checkout))

    try:
        files = compare("-z", "--name-only", "--diff-filter=AM", "--", "*.[chyl]").split("\0")[:-1]
    except PgaioError:
        return None
    if len(files) > MOST_FILES:
        return None
    diffs = {}
    for file in files:
        text = compare("--text", "--ignore-all-space", "-U1000000", "--", f":(literal){file}")
        rows = text.encode(errors="replace").decode().partition("\n@@")[2].split("\n")[1:]
        diffs[file] = [row or " " for row in rows if not row.startswith("\\")]
    return {file: rows for file, rows in diffs.items() if rows}


def _tree_of(area: Path, checkout: Checkout, build: Build) -> str | None:
    """Trees that differ only in comments or docs can give one build, so take the latest."""
    known = [path for path in (area / "built").iterdir() if path.read_text() == build.info.digest]
    if known and build.info.commit and not build.info.modified:
        with suppress(PgaioError):
            return checkout.git("rev-parse", "--verify", f"{build.info.commit}^{{tree}}")
    return max(known, key=lambda path: path.stat().st_mtime_ns).name if known else None


def toolchain() -> str:
    """A digest of the compiler and its options, once every tool is known to be there."""
    compiler = os.environ.get("CC", "cc").split()
    tools = (compiler[0], "meson", "ninja", "flex", "bison", "pkg-config", "perl")
    missing = [tool for tool in tools if not shutil.which(tool)]
    if not missing and subprocess.run(["pkg-config", "--exists", "liburing"]).returncode:
        missing = ["liburing's headers"]
    if missing:
        raise PgaioError(f"building PostgreSQL needs {', '.join(missing)}; run {INSTALL_LINE}")
    flags = [os.environ.get(name, "") for name in ("CFLAGS", "CPPFLAGS", "LDFLAGS")]
    return digest_of([run([*compiler, "--version"]), *flags, *MESON_OPTIONS, LINE_TABLES])


def _new_area(area: Path) -> None:
    run(["git", "init", "--quiet", "--bare", area / "git"])
    (area / "src").mkdir()
    (area / "built").mkdir()


def _git(area: Path, tree: Path, index: str, *arguments: str, stdin: str = "", **env: str) -> str:
    """Run git on our own repository and index, so that the user's are never written."""
    (area / f"{index}.lock").unlink(missing_ok=True)  # Left by an interrupted run.
    env |= {"GIT_DIR": str(area / "git"), "GIT_INDEX_FILE": str(area / index)}
    command = ["git", "-c", "core.autocrlf=false", f"--work-tree={tree}", *arguments]
    return run(command, env=env, cwd=tree, stdin=stdin, timeout=None).strip()


def _working_tree(area: Path, checkout: Checkout) -> str:
    listed = checkout.git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    paths = ((name, checkout.path / name) for name in listed.split("\0"))
    files = "".join(f"{name}\0" for name, path in paths if path.is_file() or path.is_symlink())
    (area / "working").unlink(missing_ok=True)
    _git(area, checkout.path, "working", "update-index", "--add", "-z", "--stdin", stdin=files)
    return _git(area, checkout.path, "working", "write-tree")


def _borrowing(checkout: Checkout) -> dict[str, str]:
    """The variables with which our repository sees the user's objects."""
    objects = checkout.path / checkout.git("rev-parse", "--git-path", "objects")
    quoted = str(objects).replace("\\", "\\\\").replace('"', '\\"')
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"'}


def _check_out(area: Path, checkout: Checkout, tree: str) -> None:
    env = _borrowing(checkout)
    # In a restored cache every file has a new inode. Unless git first compares their contents, it
    # writes them all again, and ninja then compiles them all.
    _git(area, area / "src", "index", "update-index", "-q", "--refresh", **env)
    _git(area, area / "src", "index", "read-tree", "--reset", "-u", tree, **env)


def _configure(cache: Cache, area: Path, lock: int) -> None:
    """Anew if this tree differs from the last in whether it knows liburing."""
    offered = "".join(path.read_text() for path in (area / "src").glob("meson[._]options*"))
    liburing = ["-Dliburing=enabled"] if "'liburing'" in offered else []
    command = ["meson", "setup", "build", "src", *MESON_OPTIONS, *liburing]
    last = area / "build" / "configured-by"
    if not last.exists() or last.read_text() != shlex.join(command):
        shutil.rmtree(area / "build", ignore_errors=True)
        _step(cache, area, lock, command)
        last.write_text(shlex.join(command))


def _compile(cache: Cache, area: Path, lock: int) -> Build:
    _configure(cache, area, lock)
    _step(cache, area, lock, ["ninja", "-C", "build"])
    staged = area / "staged"
    shutil.rmtree(staged, ignore_errors=True)
    install = ["meson", "install", "-C", "build", "--quiet", "--no-rebuild", f"--destdir={staged}"]
    _step(cache, area, lock, install)
    build = keep(cache, staged / PREFIX.lstrip("/") / "bin")
    shutil.rmtree(staged)
    return build


def _step(cache: Cache, area: Path, lock: int, command: Sequence[str]) -> None:
    log = area / "build.log"
    started = time.monotonic()
    with log.open("w") as output:
        # It inherits the lock: if we are killed, no second build starts beside this one.
        process = subprocess.Popen(
            command,
            cwd=area,
            env=environment() | {"CFLAGS": f"{LINE_TABLES} {os.environ.get('CFLAGS', '')}"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[lock],
        )
    try:
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            steps = re.findall(r"^\[(\d+/\d+)\]", log.read_text(errors="replace"), re.MULTILINE)
            if steps and process.poll() is None:
                cache.say(f"compiled {steps[-1]} in {time.monotonic() - started:.0f} s")
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()
    if process.returncode:
        text = log.read_text(errors="replace")
        # The compiler's command line is long and says nothing; other jobs go on after a failure.
        lines = [line for line in text.splitlines() if len(line) < 300 and line[:1] != "["]
        ending = tail("\n".join(lines), 25)
        raise CompileError(f"the build failed in {command[0]}; the end of {log}:\n{ending}")
