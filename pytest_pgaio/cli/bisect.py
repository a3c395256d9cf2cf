"""Find the first commit that fails a gate against a good build, with `git bisect run`."""

import argparse
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ..builds.checkout import Checkout
from ..builds.source import CompileError, compile_tree
from ..record.gate import GateRecord
from ..record.gate_id import GateId
from ..record.run_record import read_record
from ..system.cache import Cache
from ..system.errors import PgaioError, tail
from ..system.process import run as run_program
from ..system.process import started
from ..system.workspace import machine_lock
from .common import ENDING_SECONDS, say, split_args, suite_command

PAIRS = (60, 240)
"""An unclear step is measured again with more."""
EXIT_CODES = {"good": 0, "bad": 1, "unclear": 125, "unbuildable": 125}
ABORT = 255


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkout", type=Path, help="a PostgreSQL checkout; it is left alone")
    parser.add_argument("--good", required=True, metavar="REVISION")
    parser.add_argument("--bad", required=True, metavar="REVISION")
    parser.add_argument("--gate", required=True, help="such as 'load[worker-3]'")
    parser.add_argument("--args", default="", help="more options for pytest, quoted as in a shell")
    parser.add_argument("--step", action="store_true", help=argparse.SUPPRESS)


@dataclass(frozen=True)
class Bisection:
    clone: Checkout
    gate: str
    args: str

    def judge(self, commit: str, against: str) -> str:
        title = self.clone.git("log", "-1", "--format=%h %s", commit)
        with closing(Cache(say)) as cache:
            with machine_lock(say):
                reference = compile_tree(cache, self.clone, against)
                try:
                    subject = compile_tree(cache, self.clone, commit)
                except CompileError:
                    say(f"does not build: {title}")
                    return "unbuildable"
            for pairs in PAIRS:
                gates = self._measure(subject.bindir, reference.bindir, pairs)
                verdict, figures = _between_builds(gates)
                say(f"{verdict}: {title}: {figures}")
                if verdict != "unclear":
                    break
        return verdict

    def _measure(self, subject: Path, reference: Path, pairs: int) -> list[GateRecord]:
        record = self.clone.path.parent / "step.json"
        record.unlink(missing_ok=True)
        options = {"bindir": subject, "reference": reference, "gate": self.gate, "json": record}
        options |= {"max-pairs": pairs, "budget": 10**9, "share": 10}
        workers = GateId.parse(self.gate).setup.partition("-")[2]
        pool = [f"--io-workers={workers}"] if workers else []
        with started(
            suite_command(options, "--pgaio-builds-only", *pool, *split_args(self.args)),
            ENDING_SECONDS,
            cwd=record.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as process:
            output, errors = process.communicate()
        if not record.exists():
            raise PgaioError(f"{self.gate} did not run:\n{tail(errors or output)}")
        return read_record(record).gates


def run(given: argparse.Namespace) -> int:
    split_args(given.args)  # Refused now, not after the first build.
    if given.step:
        try:
            step = Bisection(Checkout(given.checkout), given.gate, given.args)
            return EXIT_CODES[step.judge(step.clone.commit(given.bad), given.good)]
        except BaseException as error:  # git would take any exit code under 128 for a verdict.
            say(f"pgaio: {error!s}")
            return ABORT
    checkout = Checkout.at(given.checkout)
    good, bad = checkout.commit(given.good), checkout.commit(given.bad)
    if good == bad or checkout.git("rev-list", "-1", f"{bad}..{good}"):
        raise PgaioError(f"--good {given.good} must be an ancestor of --bad {given.bad}")
    with tempfile.TemporaryDirectory(prefix="pgaio-bisect-") as folder:
        clone = Checkout(Path(folder) / "clone")
        command = ["git", "clone", "--quiet", "--shared", "--no-checkout"]
        run_program([*command, checkout.path, clone.path], timeout=None)
        return _bisect(Bisection(clone, given.gate, given.args), good, bad)


def _bisect(bisection: Bisection, good: str, bad: str) -> int:
    clone = bisection.clone
    if (verdict := bisection.judge(bad, good)) != "bad":
        say(f"nothing to bisect: against the good end, the bad end is {verdict}")
        return 1
    clone.git("bisect", "start", "--no-checkout", bad, good)
    step = [sys.executable, "-P", "-m", "pytest_pgaio.cli", "bisect", "--step", str(clone.path)]
    step += [f"--good={good}", "--bad=BISECT_HEAD", f"--gate={bisection.gate}"]
    step += [f"--args={bisection.args}"]
    if clone.git("rev-list", "--count", f"{good}..{bad}") != "1":
        with started(["git", "bisect", "run", *step], ENDING_SECONDS, cwd=clone.path) as git:
            git.wait()
        say("")  # git leaves its last line open.
    cleared = clone.git("for-each-ref", "--format=%(objectname)", "refs/bisect/good-*").split()
    suspects = clone.git("rev-list", "refs/bisect/bad", "--not", *cleared).split()
    titles = [clone.git("log", "-1", "--format=%H %s", commit) for commit in suspects]
    if len(suspects) > 1:
        say("\n  ".join(["the first bad commit is one of these:", *titles]))
        return 1
    if bisection.judge(suspects[0], f"{suspects[0]}^") != "bad":
        say(f"not confirmed against its parent, so the slowdown may be gradual: {titles[0]}")
        return 1
    say(f"first bad commit, confirmed against its parent: {titles[0]}")
    return 0


def _between_builds(gates: list[GateRecord]) -> tuple[str, str]:
    outcomes: dict[str, str] = {gate.verdict: gate.message or "no change" for gate in gates}
    order = {"fail": "bad", "error": "unclear", "inconclusive": "unclear", "pass": "good"}
    for outcome, verdict in order.items():
        if outcome in outcomes:
            return verdict, outcomes[outcome]
    said = "; ".join(gate.message for gate in gates) or "no gate has that name under this profile"
    raise PgaioError(f"the gate does not compare builds: {said}")
