"""Every option, once. The command line, pytest's configuration and rerun commands read this."""

# ruff: noqa: RUF009  (each of these calls returns a dataclass field)
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..system.errors import PgaioError
from . import values
from .profiles import PROFILES, Profile, Size
from .row import Option, flag, lines, path, paths, value
from .storage import DiskSpec, Storage, parse_latency, parse_storage


@dataclass(frozen=True, repr=False, eq=False)
class Options:
    """The defaults are those of a bare run."""

    # fmt: off

    source: Path | None = path("DIR", "a PostgreSQL git checkout to build and test")
    patches: tuple[Path, ...] = paths(
        "PATH", "test these patch files, mailboxes or folders, applied to a copy of the source")
    base: str | None = value(
        "REV", "the commit that the patches apply to, unless they name one (default: HEAD)",
        scope="setup")
    meson: Mapping[str, str] = lines(
        "NAME=VALUE", "a build option for both sides, such as lz4=enabled", values.meson)
    bindir: Path | None = path("DIR", "bin directory of the installation under test")
    tests: Path | None = path("DIR", "a PostgreSQL source tree whose tests serve installed builds")
    reference: str | None = value(
        "BUILD", "a bin directory, a release such as 17 or a git revision to compare with; or none",
        scope="setup")
    io_method: tuple[str, ...] = value(
        "LIST", "all, or a list such as sync,worker (default: the server's default)",
        values.methods, ())
    io_workers: tuple[values.Workers, ...] = value(
        "LIST", "I/O worker counts such as 1,3,32, or auto (the default)", values.workers, ())
    server: Mapping[str, str] = lines(
        "LABEL=CONNINFO",
        "a server that we do not own; the first is the control; env:NAME reads a variable",
        values.servers, scope="setup")

    profile: Profile = value(
        "NAME", "smoke, quick or full (default: quick)", values.profile, PROFILES["quick"], "setup")
    exact: bool = flag("run only the exact gates, which count and do not time")
    gate: tuple[str, ...] = lines(
        "GATE", "run only this gate; * matches anything", tuple, tuple, "invocation")
    without: tuple[str, ...] = lines(
        "GATE", "leave these gates out, such as instructions across toolchains", tuple, tuple)
    all_cells: bool = flag("run every cell of full, at this profile's sizes")
    size: Mapping[str, Size] = lines(
        "NAME=VALUE", "a size, duration or list of cells", values.sizes)
    sysbench: bool = flag("drive the read-only gates with sysbench")
    shard: tuple[int, int] | None = value(
        "I/N", "run the I-th of N shares of the gates", values.shard, scope="invocation")

    set: Mapping[str, str] = lines(
        "NAME=VALUE", "a server setting, for both sides", values.settings)
    config: Path | None = path("FILE", "server settings from a postgresql.conf")
    datadir: Path | None = path("DIR", "folder, and so the disk, to put clusters in")
    latency: float | None = value(
        "TIME", "put the data on a disk whose reads take this much longer, such as 1ms",
        parse_latency, scope="setup")
    storage: Storage | None = value(
        "CLASS", "a storage class, or iops=N,mbps=N", parse_storage, scope="setup")
    memory: int | None = value("MB", "cap the servers' memory, page cache included", values.memory)
    cgroup: Path | None = path("DIR", "a delegated cgroup v2 to make ours in")

    accept: Mapping[str, tuple[values.Limits, str]] = lines(
        "GATE=RATIO:REASON", "accept up to RATIO times worse; or, for RATIO, 'reads 2, writes 1.1'",
        values.acceptances)
    build_bound: Mapping[str, float] = lines(
        "GATE=RATIO", "a gate's bound against the reference, such as 1.05 or 5%%",
        values.bounds)
    bound: Mapping[str, float] = lines("GATE=RATIO", "a gate's fixed bound", values.bounds)
    stored_bound: Mapping[str, float] = lines(
        "GATE=RATIO", "a gate's bound against its baseline", values.bounds)
    strict: bool = flag("fail on an inconclusive gate, a missing baseline or an unavailable method")
    builds_only: bool = flag("compare with the reference build alone, and sample no control")
    absolute: bool = flag("also judge stored times; for dedicated hardware")
    budget: float | None = value(
        "SECONDS", "time for the timed gates of a green run", values.positive, scope="setup")
    min_pairs: int = value(
        "N", "pairs to take even when the verdict is clear", values.whole, 0, "setup")
    max_pairs: int = value(
        "N", "pairs after which a gate is inconclusive", values.whole, 120, "setup")
    timeout: float | None = value(
        "SECONDS", "deadline for one sample", values.positive, scope="setup")
    share: int | None = value(
        "N", "share the 1%% chance of a false failure among N gates", values.whole,
        scope="invocation")

    update_baselines: bool = flag("record baselines for the selected gates", "invocation")
    prune_baselines: bool = flag("with --update-baselines, remove stale entries", "invocation")
    baselines: Path | None = path("DIR", "folder of baselines (default: baselines/)")
    testbed: str | None = value("NAME", "name of this kind of machine in baselines", scope="setup")

    json: Path | None = path("PATH", "write the run record", "invocation")
    html: Path | None = path("PATH", "write the HTML report", "invocation")
    markdown: Path | None = path("PATH", "write the Markdown report", "invocation")
    logs: Path | None = path("DIR", "keep each gate's logs and callgrind files here", "invocation")
    keep: bool = flag("keep a failed gate's clusters, and say how to start them", "setup")
    price: Mapping[str, float] = lines(
        "LABEL=DOLLARS", "monthly price of a storage class or server", values.prices)
    # fmt: on

    every_method: bool = False
    """The methods were given as `all`."""

    def __post_init__(self) -> None:
        if self.bindir and self.source:
            raise PgaioError("--pgaio-bindir and --pgaio-source both name the build; give one")
        for name in ("patches", "base", "meson"):
            if getattr(self, name) and not self.source:
                raise PgaioError(f"--pgaio-{name} needs --pgaio-source, PostgreSQL's source")
        if self.prune_baselines and not self.update_baselines:
            raise PgaioError("--pgaio-prune-baselines needs --update-baselines")
        if self.builds_only and self.update_baselines:
            raise PgaioError("--update-baselines needs the controls; leave out --pgaio-builds-only")
        if self.datadir and not self.datadir.is_dir():
            raise PgaioError(f"--pgaio-datadir: {self.datadir} is not a writable folder")
        if self.min_pairs > self.max_pairs:
            raise PgaioError(f"--pgaio-min-pairs is above --pgaio-max-pairs ({self.max_pairs})")
        disk = ("latency", "storage", "memory")
        for name in ("io_method", "io_workers", "reference", "source", "set", "config", *disk):
            if self.server and getattr(self, name):
                raise PgaioError(
                    f"--pgaio-server compares servers as they are; leave out the option {name}"
                )

    @property
    def every_cell(self) -> bool:
        """A gate that is asked for by name runs whether or not the profile would pick it."""
        return self.all_cells or bool(self.gate)

    @property
    def disk(self) -> DiskSpec:
        """--pgaio-latency goes over a storage class's own."""
        of_class = self.storage.latency if self.storage else 0
        latency = of_class if self.latency is None else self.latency
        return DiskSpec(latency, self.storage, self.memory, self.cgroup)

    @property
    def sizes(self) -> dict[str, Size]:
        full = PROFILES["full"].sizes
        cells = {name: size for name, size in full.items() if isinstance(size, tuple)}
        return {**self.profile.sizes, **(cells if self.every_cell else {}), **self.size}

    def recorded(self) -> dict[str, Any]:
        """Those that were given and bear on the result, by flag."""
        bearing = (option for option in OPTIONS if option.scope == "result")
        return {o.flag: given for o in bearing if (given := getattr(self, o.name))}


GROUPS = {
    "source": "what to test (for a patch: pytest --io-method=all --pgaio-source=~/postgresql)",
    "profile": "which gates",
    "set": "the servers and their disk",
    "accept": "how to judge",
    "update_baselines": "baselines",
    "json": "output",
}
"""The headings of --help, by the option that each begins with."""
OPTIONS: tuple[Option, ...] = tuple(
    field.metadata["option"]._replace(name=field.name)
    for field in dataclasses.fields(Options)
    if field.metadata
)


def parse_options(given: Mapping[str, Any]) -> Options:
    """`given` holds the options that were set: flags, paths, strings and lists of strings."""
    parsed = {}
    for option in (option for option in OPTIONS if option.name in given):
        text = given[option.name]
        try:
            parsed[option.name] = option.parse(text) if option.parse else text
        except PgaioError as error:
            raise PgaioError(f"{option.flag}: {error}") from None
    every_method = "all" in values.items(given.get("io_method", "").lower())
    return Options(**parsed, every_method=every_method)
