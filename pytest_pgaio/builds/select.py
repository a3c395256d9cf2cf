"""Which build is under test, and which one it is compared with."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from ..options.table import Options
from ..system.cache import Cache
from ..system.errors import PgaioError
from ..system.process import run
from .build import OLDEST_REFERENCE, OLDEST_SUBJECT, Build, identify
from .checkout import Checkout
from .conda import provision
from .keep import keep
from .source import compile_tree


def subject_build(cache: Cache, options: Options) -> Build:
    if options.bindir:
        return _installation(cache, options.bindir, OLDEST_SUBJECT)
    if options.source:
        build = compile_tree(cache, Checkout.at(options.source))
        if build.info.major < OLDEST_SUBJECT:
            raise PgaioError(
                f"{options.source} holds PostgreSQL {build.info.version}; "
                f"expected {OLDEST_SUBJECT} or newer"
            )
        info = build.info
        return build.with_info(name="working tree" if info.modified else info.branch or "HEAD")
    with suppress(PgaioError):
        if bindir := installed_bindir():
            identify(bindir, OLDEST_SUBJECT)
            return _installation(cache, bindir)
    build = provision(cache)
    return build.with_info(name=f"PostgreSQL {build.info.version}")


def installed_bindir() -> Path | None:
    program = shutil.which("pg_config")
    return Path(run([program, "--bindir"]).strip()) if program else None


def reference_build(cache: Cache, options: Options, subject: Build) -> Build | None:
    """The build that the options name or imply. A baseline may supply one where they do not."""
    name = options.reference
    if name is None:
        if not options.source or options.update_baselines:
            return None
        return _merge_base_build(cache, Checkout.at(options.source), subject)
    if name == "none":
        return None
    if re.fullmatch(r"[0-9]{1,2}(\.[0-9]+)?", name):
        if int(name.partition(".")[0]) < OLDEST_REFERENCE:
            raise PgaioError(f"--pgaio-reference: expected {OLDEST_REFERENCE} or newer, got {name}")
        return provision(cache, name).with_info(name=f"PostgreSQL {name}")
    path = Path(name).expanduser()
    if (path / "postgres").exists() or (path.is_dir() and not options.source):
        return _installation(cache, path)
    if not options.source:
        raise PgaioError(
            f"--pgaio-reference: {name!r} is neither a directory nor a release such as 17; "
            "a git revision needs --pgaio-source"
        )
    return compile_tree(cache, Checkout.at(options.source), name).with_info(name=name)


def _installation(cache: Cache, bindir: Path, oldest: int = OLDEST_REFERENCE) -> Build:
    """Named by its folder, as that would be typed. A folder in the cache says nothing."""
    build, path = keep(cache, bindir, oldest), bindir.absolute()
    if build.bindir == bindir.resolve():
        return build
    if path.is_relative_to(Path.cwd()) and Path.cwd() != Path("/"):
        path = path.relative_to(Path.cwd())
    elif path.is_relative_to(home := os.path.expanduser("~")):
        path = "~" / path.relative_to(home)
    return build.with_info(name=os.fsencode(path).decode(errors="replace"))


def _merge_base_build(cache: Cache, checkout: Checkout, subject: Build) -> Build:
    branches = checkout.base_branches()
    base, branch = checkout.merge_base(branches)
    if checkout.may_hide_nearer_base(base, branches):
        cache.say(
            f"warning: {checkout.path} is shallow, so a nearer merge base than {base[:10]} on "
            f"{branch} may be hidden; run `git fetch --unshallow`, or give --pgaio-reference"
        )
    if not subject.info.modified and not checkout.git("diff-tree", "-r", base, "HEAD"):
        raise PgaioError(
            f"{checkout.path} is identical to its merge base with {branch}, so there is no patch "
            "to judge; name another build with --pgaio-reference, or give --pgaio-reference=none"
        )
    return compile_tree(cache, checkout, base).with_info(branch=branch, name="merge base")
