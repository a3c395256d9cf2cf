"""What the GitHub action runs: find the merge base, check the patch, publish the result."""

import argparse
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from ..builds.checkout import Checkout
from ..builds.sides import Source
from ..history import baselines as store
from ..options.values import meson, positive
from ..record.build import BuildInfo
from ..record.run_record import read_record
from ..report import annotations, markdown
from ..system.cache import Cache
from ..system.errors import PgaioError, tail
from ..system.process import started
from ..system.workspace import machine_lock
from .common import (
    ENDING_SECONDS,
    add_to_job_summary,
    publish_on_github,
    say,
    split_args,
    suite_command,
)

UPSTREAM = "refs/remotes/pgaio-upstream"
BASE_BRANCHES = ("refs/heads/master", "refs/heads/REL_*_STABLE")
DEPTHS = (50, 1_000, 2**31 - 1)
WORTH_SAVING = 60
"""Seconds of compiling. A cache takes up to 2 GB of a repository's 10, and time to upload."""


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", type=Path, required=True, help="a checkout, shallow or not")
    parser.add_argument("--upstream", required=True, help="the repository with the base branches")
    parser.add_argument(
        "--base", default="", help="a branch, or none for no reference (default: the nearest)"
    )
    parser.add_argument("--output", type=Path, required=True, help="folder for records and logs")
    parser.add_argument("--profile", default="quick")
    parser.add_argument("--shard", default="", metavar="I/N")
    parser.add_argument("--args", default="", help="more options for pytest, quoted as in a shell")
    parser.add_argument("--search", default="", metavar="SECONDS", help="then run pgaio search")
    parser.add_argument(
        "--warm-cache",
        action="store_true",
        help="if the commit changes only .github, just build it for the cache",
    )


def run(given: argparse.Namespace) -> int:
    output: Path = given.output.absolute()
    record = output / "run.json"
    output.mkdir(parents=True, exist_ok=True)
    record.unlink(missing_ok=True)
    try:
        extra = split_args(given.args)
        if given.search:
            positive(given.search, "--search")
            if given.base == "none":
                raise PgaioError("--search needs a base to compare with, and --base is none")
        checkout = Checkout.at(given.source.absolute())
        source = partial(Source, path=checkout.path, meson=_meson_in(extra))
        base = given.base
        if base != "none":
            base = fetch_merge_base(checkout, given.upstream, base)
            patch = checkout.git("diff-tree", "-r", base, "HEAD", "--", ":!.github")
            if given.warm_cache and not patch:
                return _warm_cache(source, base)
            if base == checkout.commit("HEAD"):
                raise PgaioError("this commit is its own merge base, so there is no patch to judge")
        _compile(source, [None] if base == "none" else [base, None])
        with _publishing(record):
            code, errors = _run_in(output, _gating(given, checkout, base, extra))
        if not record.exists():
            raise PgaioError(f"no gate ran:\n{tail(errors, 40)}")
    except PgaioError as error:
        add_to_job_summary(f"## FAIL: nothing was measured\n{markdown.code([str(error)])}")
        print(annotations.annotation("error", "pytest-pgaio", str(error)), end="")
        return 1
    searches = given.search and given.shard.partition("/")[0] in ("", "1")
    if searches and _search(checkout, base, given.search, output, _meson_in(extra)):
        return 1
    return code


def _gating(
    given: argparse.Namespace, checkout: Checkout, base: str, extra: list[str]
) -> list[str]:
    """`pgaio check`, unless there is no base or the run is meant to outlast its time limit."""
    output: Path = given.output.absolute()
    options = {"source": checkout.path, "json": output / "run.json", "logs": output / "logs"}
    words = [f"--pgaio-profile={given.profile}", f"--junitxml={output / 'junit.xml'}", *extra]
    shard = {} if given.shard in ("", "1/1") else {"shard": given.shard}
    if base == "none" or shard or given.profile == "full":
        more = {"reference": base, "html": output / "report.html", **shard}
        return suite_command({**options, **more}, "-p", "no:cacheprovider", *words)
    reports = [f"--output={output / name}" for name in ("report.html", "mail.txt", "repro.sql")]
    return [*_pgaio("check", {**options, "build": base, "args": shlex.join(words)}), *reports]


def _pgaio(command: str, options: Mapping[str, object]) -> list[str]:
    words = (f"--{name}={value}" for name, value in options.items())
    return [sys.executable, "-m", "pytest_pgaio.cli", command, *words]


def _run_in(folder: Path, command: list[str]) -> tuple[int, str]:
    """Away from the checkout, so that nothing is left in it. Standard error is shown and kept."""
    errors = ""
    with started(
        command, ENDING_SECONDS, cwd=folder, stderr=subprocess.PIPE, text=True, errors="replace"
    ) as process:
        for line in process.stderr or ():
            errors += line
            print(line, end="", file=sys.stderr, flush=True)
        return process.wait(), errors


def _search(
    checkout: Checkout, base: str, seconds: str, output: Path, built_with: Mapping[str, str]
) -> int:
    record = output / "search.json"
    record.unlink(missing_ok=True)
    options = {"source": checkout.path, "build": base, "time-limit": seconds, "json": record}
    options |= {"output": output / "search.html", "save": output / "found"}
    # Its report holds the server's words, which must not start a line of the job's log.
    command = _pgaio("search", options)
    command += [f"--meson={name}={value}" for name, value in built_with.items()]
    with (
        _publishing(record),
        started(command, ENDING_SECONDS, cwd=output, stdout=subprocess.DEVNULL) as process,
    ):
        return process.wait()


@contextmanager
def _publishing(record: Path) -> Iterator[None]:
    """Also what a cancelled job had found."""
    try:
        yield
    finally:
        if record.exists():
            publish_on_github(read_record(record))


def fetch_merge_base(checkout: Checkout, upstream: str, base: str) -> str:
    """A runner's clone has one commit. Deepen it and the upstream until no nearer base can hide."""
    head = checkout.commit("HEAD")
    listed = checkout.git("ls-remote", "--heads", "--", upstream, *BASE_BRANCHES)
    branches = [base] if base else [line.split()[1] for line in listed.splitlines()]
    refs = [f"{UPSTREAM}/{name.removeprefix('refs/heads/')}" for name in branches]
    refspecs = [f"+{name}:{ref}" for name, ref in zip(branches, refs, strict=True)]
    fetch = ("fetch", "--quiet", "--no-tags")
    say(f"looking for the merge base in {upstream}")
    if checkout.is_shallow():
        for depth in DEPTHS:
            checkout.git(*fetch, f"--depth={depth}", "--", upstream, *refspecs)
            checkout.git(*fetch, f"--depth={depth}", "--", "origin", head)
            with suppress(PgaioError):
                found, _ = checkout.merge_base(refs)
                if found == head or not checkout.may_hide_nearer_base(found, refs):
                    return found
    else:
        checkout.git(*fetch, "--", upstream, *refspecs)
    try:
        return checkout.merge_base(refs)[0]
    except PgaioError:
        where = f"{base or 'the branches'} of {upstream}"
        raise PgaioError(f"this commit shares no history with {where}") from None


def _meson_in(words: list[str]) -> dict[str, str]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--pgaio-meson", action="append", default=[])
    return meson(parser.parse_known_args(words)[0].pgaio_meson)


def _compile(source_in: Callable[[Cache], Source], revisions: list[str | None]) -> BuildInfo:
    """Build ahead of the gates, to tell the action whether the cache has gained enough."""
    with closing(Cache(say)) as cache, machine_lock(say):
        began = time.monotonic()
        source = source_in(cache)
        builds = [source.build(source.revision(at) if at else source.patched) for at in revisions]
        if time.monotonic() - began >= WORTH_SAVING:
            _set_output("worth-saving")
        cache.prune(cache.limit, store.named_builds(cache))
    return builds[-1].info


def _warm_cache(source_in: Callable[[Cache], Source], base: str) -> int:
    build = _compile(source_in, [base])
    news = f"No patch to judge. Built {build} for the cache, which new branches start from."
    say(news)
    add_to_job_summary(f"{markdown.escape(news)}\n")
    _set_output("built-only")
    return 0


def _set_output(name: str) -> None:
    if path := os.environ.get("GITHUB_OUTPUT"):
        with Path(path).open("a", encoding="utf-8") as outputs:
            outputs.write(f"{name}=true\n")
