"""Builds from a git checkout, made incrementally in the cache."""

import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..system.cache import Cache
from ..system.errors import PgaioError, tail
from ..system.process import environment, run, started
from .build import Build, cached, digest_of
from .checkout import Checkout
from .keep import keep
from .meson import MESON_OPTIONS, PREFIX, options_off, setup_arguments
from .trees import Tree, committed_tree, working_tree

LINE_TABLES = "-g1"
"""Says which lines have code, and changes none of it."""
INSTALL_TESTS = "install-test-files"
"""The target for regress.so and the other modules that only PostgreSQL's tests load."""
INSTALL_LINE = (
    "apt-get install gcc meson ninja-build flex bison pkg-config perl liburing-dev "
    "(on Fedora: dnf install gcc meson ninja-build flex bison pkgconf perl liburing-devel)"
)


class CompileError(PgaioError):
    """The tree is at fault, not the machine."""


def compile_tree(cache: Cache, checkout: Checkout, revision: str | None = None) -> Build:
    """Build a revision, or the working tree with its uncommitted changes."""
    tree = committed_tree(cache, checkout, revision) if revision else working_tree(cache, checkout)
    return build_tree(cache, tree, {})


def build_tree(cache: Cache, tree: Tree, meson: Mapping[str, str]) -> Build:
    # One build folder serves every tree of a major version, so only what differs is compiled.
    name = f"{tree.major}-{toolchain(meson)}"
    area = cache.get("sources", name, _new_area)
    known = area / "built" / tree.id
    with cache.lock(f"compiling-{name}") as lock:
        build = cached(cache, known.read_text()) if known.exists() else None
        with_tests = f"'{INSTALL_TESTS}'" in tree.read("meson.build")
        if not build or (with_tests and not build.has_module("regress")):
            cache.say(f"building {tree.title}")
            tree.check_out(area / "src", area / "index")
            _configure(cache, area, lock, setup_arguments(tree, meson))
            build = _compile(cache, area, lock, with_tests)
        known.write_text(build.info.cache_name)
    build = build.with_info(origin="source", **tree.facts)
    return replace(build, tree=tree, options_off=options_off(tree, meson))


def toolchain(meson: Mapping[str, str] | None = None) -> str:
    """A digest of the compiler and its options, once every tool is known to be there."""
    compiler = os.environ.get("CC", "cc").split()
    tools = (compiler[0], "meson", "ninja", "flex", "bison", "pkg-config", "perl")
    missing = [tool for tool in tools if not shutil.which(tool)]
    if not missing and subprocess.run(["pkg-config", "--exists", "liburing"]).returncode:
        missing = ["liburing's headers"]
    if missing:
        raise PgaioError(f"building PostgreSQL needs {', '.join(missing)}; run {INSTALL_LINE}")
    flags = [os.environ.get(name, "") for name in ("CFLAGS", "CPPFLAGS", "LDFLAGS")]
    flags += [f"{name}={value}" for name, value in sorted((meson or {}).items())]
    return digest_of([run([*compiler, "--version"]), *flags, *MESON_OPTIONS, LINE_TABLES])


def _new_area(area: Path) -> None:
    (area / "src").mkdir()
    (area / "built").mkdir()


def _configure(cache: Cache, area: Path, lock: int, arguments: Sequence[str]) -> None:
    """Anew if this tree differs from the last in the options that it knows."""
    command = ["meson", "setup", "build", "src", *arguments]
    last = area / "build" / "configured-by"
    if not last.exists() or last.read_text() != shlex.join(command):
        shutil.rmtree(area / "build", ignore_errors=True)
        _step(cache, area, lock, command)
        last.write_text(shlex.join(command))


def _compile(cache: Cache, area: Path, lock: int, with_tests: bool) -> Build:
    _step(cache, area, lock, ["ninja", "-C", "build"])
    staged = area / "staged"
    shutil.rmtree(staged, ignore_errors=True)
    install = ["meson", "install", "-C", "build", "--quiet", "--no-rebuild", f"--destdir={staged}"]
    _step(cache, area, lock, install)
    if with_tests:
        _step(
            cache, area, lock, ["env", f"DESTDIR={staged}", "ninja", "-C", "build", INSTALL_TESTS]
        )
    build = keep(cache, staged / PREFIX.lstrip("/") / "bin")
    shutil.rmtree(staged)
    return build


def _step(cache: Cache, area: Path, lock: int, command: Sequence[str]) -> None:
    log = area / "build.log"
    began = time.monotonic()
    env = environment() | {"CFLAGS": f"{LINE_TABLES} {os.environ.get('CFLAGS', '')}"}
    # It inherits the lock: if we are killed, no second build starts beside this one.
    how = {"cwd": area, "env": env, "stdin": subprocess.DEVNULL, "pass_fds": [lock]}
    with (
        log.open("w") as output,
        started(command, patience=1, stdout=output, stderr=output, **how) as process,
    ):
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            steps = re.findall(r"^\[(\d+/\d+)\]", log.read_text(errors="replace"), re.MULTILINE)
            if steps and process.poll() is None:
                cache.say(f"compiled {steps[-1]} in {time.monotonic() - began:.0f} s")
    if process.returncode:
        text = log.read_text(errors="replace")
        # The compiler's command line is long and says nothing; other jobs go on after a failure.
        lines = [line for line in text.splitlines() if len(line) < 300 and line[:1] != "["]
        ending = tail("\n".join(lines), 25)
        raise CompileError(f"the build failed in {command[0]}; the end of {log}:\n{ending}")
