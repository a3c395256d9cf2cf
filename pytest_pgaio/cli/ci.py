"""What the GitHub action runs: find the merge base, run the gates, publish the result."""

import argparse
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from ..builds.checkout import Checkout
from ..errors import PgaioError, tail
from ..measure.record import read_record
from ..report import annotations, markdown
from .common import add_to_job_summary, publish_on_github, say, split_args, suite_command

UPSTREAM = "refs/remotes/pgaio-upstream"
DEPTHS = (50, 1_000, 2**31 - 1)


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", type=Path, required=True, help="a checkout, shallow or not")
    parser.add_argument("--upstream", required=True, help="the repository with the base branches")
    parser.add_argument("--base", default="", help="default: master or the nearest stable branch")
    parser.add_argument("--output", type=Path, required=True, help="folder for records and logs")
    parser.add_argument("--profile", default="quick")
    parser.add_argument("--shard", default="", metavar="I/N")
    parser.add_argument("--args", default="", help="more options for pytest, quoted as in a shell")


def run(given: argparse.Namespace) -> int:
    output: Path = given.output.absolute()
    record = output / "run.json"
    output.mkdir(parents=True, exist_ok=True)
    record.unlink(missing_ok=True)
    try:
        extra = split_args(given.args)
        checkout = Checkout.at(given.source.absolute())
        base = fetch_merge_base(checkout, given.upstream, given.base)
        options = {"source": checkout.path, "reference": base, "profile": given.profile}
        options |= {"json": record, "html": output / "report.html", "logs": output / "logs"}
        options |= {"shard": given.shard} if given.shard not in ("", "1/1") else {}
        junit = f"--junitxml={output / 'junit.xml'}"
        # From the output folder, so that pytest leaves nothing in the checkout.
        done = subprocess.run(
            suite_command(options, junit, "-p", "no:cacheprovider", *extra),
            cwd=output,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        if not record.exists():
            raise PgaioError(f"no gate ran:\n{tail(done.stderr, 40)}")
    except PgaioError as error:
        add_to_job_summary(f"## FAIL: nothing was measured\n{markdown.code([str(error)])}")
        print(annotations.annotation("error", "pytest-pgaio", str(error)), end="")
        return 1
    sys.stderr.write(done.stderr)
    publish_on_github(read_record(record))
    return done.returncode


def fetch_merge_base(checkout: Checkout, upstream: str, base: str) -> str:
    """A runner's clone has one commit. Deepen it and the upstream until they meet."""
    head = checkout.commit("HEAD")
    listed = checkout.git("ls-remote", "--heads", "--", upstream, "master", "REL_*_STABLE")
    branches = [base] if base else [line.split()[1] for line in listed.splitlines()]
    refs = {name: f"{UPSTREAM}/{name.removeprefix('refs/heads/')}" for name in branches}
    refspecs = [f"+{name}:{ref}" for name, ref in refs.items()]
    shallow = checkout.git("rev-parse", "--is-shallow-repository") == "true"
    for depth in DEPTHS if shallow else DEPTHS[-1:]:
        fetch = ("fetch", "--quiet", "--no-tags", *[f"--depth={depth}"] * shallow, "--")
        say(f"looking for the merge base in {upstream}")
        checkout.git(*fetch, upstream, *refspecs)
        if shallow:
            checkout.git(*fetch, "origin", head)
        found = None
        with suppress(PgaioError):
            found, _ = checkout.merge_base(list(refs.values()))
        if found == head:
            raise PgaioError("this commit is its own merge base, so there is no patch to judge")
        if found:
            return found
    raise PgaioError(f"this commit shares no history with {base or 'the branches'} of {upstream}")
