"""Every option once: the command line, pytest's configuration and rerun commands read this."""

from typing import Literal, NamedTuple


class Option(NamedTuple):
    flag: str
    kind: Literal["flag", "value", "path", "list"]
    metavar: str
    help: str
    rerun: bool = True
    """Whether the command that reruns one gate repeats it."""

    @property
    def name(self) -> str:
        return self.flag.removeprefix("--").removeprefix("pgaio-").replace("-", "_")

    @property
    def key(self) -> str:
        return f"pgaio_{self.name}"


# fmt: off
OPTIONS = (
    Option("--io-method", "value", "LIST",
           "all, or a list such as sync,worker (default: the server's default)"),
    Option("--io-workers", "value", "LIST", "I/O worker counts such as 1,3,32 (default: 3)"),
    Option("--update-baselines", "flag", "", "record baselines for the selected gates", False),
    Option("--pgaio-bindir", "path", "DIR", "bin directory of the installation under test"),
    Option("--pgaio-source", "path", "DIR", "a PostgreSQL git checkout to build and test"),
    Option("--pgaio-reference", "value", "BUILD",
           "a bin directory, a release such as 17 or a git revision to compare with; or none"),
    Option("--pgaio-profile", "value", "NAME", "smoke, quick or full (default: quick)"),
    Option("--pgaio-all-cells", "flag", "", "run every cell of full, at this profile's sizes"),
    Option("--pgaio-gate", "list", "GATE", "run only this gate; * matches anything", False),
    Option("--pgaio-strict", "flag", "",
           "fail on an inconclusive gate, a missing baseline or an unavailable method"),
    Option("--pgaio-baselines", "path", "DIR", "folder of baselines (default: baselines/)"),
    Option("--pgaio-prune-baselines", "flag", "",
           "with --update-baselines, remove stale entries", False),
    Option("--pgaio-testbed", "value", "NAME", "name of this kind of machine in baselines"),
    Option("--pgaio-absolute", "flag", "", "also judge stored times; for dedicated hardware"),
    Option("--pgaio-bound", "list", "GATE=RATIO", "a gate's fixed bound"),
    Option("--pgaio-build-bound", "list", "GATE=RATIO", "a gate's bound against the reference"),
    Option("--pgaio-stored-bound", "list", "GATE=RATIO", "a gate's bound against its baseline"),
    Option("--pgaio-accept", "list", "GATE=REASON", "accept a counter gate's change"),
    Option("--pgaio-size", "list", "NAME=VALUE", "a size, duration or list of cells"),
    Option("--pgaio-set", "list", "NAME=VALUE", "a server setting, for both sides"),
    Option("--pgaio-sysbench", "flag", "", "drive the read-only gates with sysbench"),
    Option("--pgaio-datadir", "path", "DIR", "folder, and so the disk, to put clusters in"),
    Option("--pgaio-storage", "value", "CLASS", "a storage class, or iops=N,mbps=N"),
    Option("--pgaio-memory", "value", "MB", "cap the servers' memory, page cache included"),
    Option("--pgaio-cgroup", "path", "DIR", "a delegated cgroup v2 to make ours in"),
    Option("--pgaio-server", "list", "LABEL=CONNINFO",
           "a server that we do not own; the first is the control; env:NAME reads a variable"),
    Option("--pgaio-price", "list", "LABEL=DOLLARS", "monthly price of a storage class or server"),
    Option("--pgaio-budget", "value", "SECONDS", "time for the timed gates of a green run"),
    Option("--pgaio-min-pairs", "value", "N", "pairs to take even when the verdict is clear"),
    Option("--pgaio-max-pairs", "value", "N", "pairs after which a gate is inconclusive"),
    Option("--pgaio-timeout", "value", "SECONDS", "deadline for one sample"),
    Option("--pgaio-shard", "value", "I/N", "run the I-th of N shares of the gates", False),
    Option("--pgaio-share", "value", "N",
           "give each gate the false-failure share that it has among N gates", False),
    Option("--pgaio-json", "path", "PATH", "write the run record", False),
    Option("--pgaio-html", "path", "PATH", "write the HTML report", False),
    Option("--pgaio-markdown", "path", "PATH", "write the Markdown report", False),
    Option("--pgaio-logs", "path", "DIR", "keep each gate's server log here", False),
)
# fmt: on
