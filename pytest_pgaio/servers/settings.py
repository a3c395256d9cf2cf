"""A server's configuration: choosing it, writing it, and reading back that it took effect."""

import re
import string
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from ..builds.build import Build, ask
from ..options.values import DEFAULT_WORKERS, MAX_WORKERS, METHODS
from ..system.errors import PgaioError, unknown
from .base import Server

COMMON = {
    # A backend may pin only its share of the buffers, and depth 16 needs 272 of them.
    # Few backends also keep io_uring's rings within the locked-memory limit.
    "shared_buffers": "256MB",
    "max_connections": "12",
    "superuser_reserved_connections": "0",
    "max_wal_senders": "0",
    "max_worker_processes": "4",
    # Nothing runs beside the workload, and plans do not vary.
    "autovacuum": "off",
    "jit": "off",
    "synchronize_seqscans": "off",
    "max_parallel_workers_per_gather": "0",
    "checkpoint_timeout": "20min",
    "max_wal_size": "8GB",
    "random_page_cost": "1.1",
    "huge_pages": "off",
}
FIXED = {
    "fsync": "on",
    "listen_addresses": "",
    "unix_socket_permissions": "0700",
    "port": "5432",
    "restart_after_crash": "off",
    "logging_collector": "off",
    # Inside the data folder, so that a killed server leaves nothing in /dev/shm.
    "dynamic_shared_memory_type": "mmap",
}
_POOL = ("io_workers", "io_min_workers", "io_max_workers")
_OURS = (*FIXED, *_POOL, "io_method", "data_directory", "external_pid_file")
_OURS += ("unix_socket_directories", "config_file", "hba_file", "ident_file")
_UNITS = {"B": 1, "kB": 2**10, "MB": 2**20, "GB": 2**30, "TB": 2**40}
_UNITS |= {"us": 1, "ms": 10**3, "s": 10**6, "min": 6 * 10**7, "h": 36 * 10**8, "d": 864 * 10**8}


@dataclass(frozen=True)
class Setup:
    """An I/O method with its worker count, or a server that we do not own."""

    method: str
    workers: int | None = None
    server: str = ""
    elastic: bool = False
    """The server sizes its pool of workers itself, starting from `workers`."""

    @classmethod
    def own_pool(cls, build: Build) -> "Setup":
        """The workers that the build has by default. A fixed pool goes by its size."""
        elastic = "io_min_workers" in build.settings
        count = ask(build.bindir, "io_min_workers" if elastic else "io_workers")
        return cls("worker", int(count), elastic=elastic)

    @classmethod
    def managed(cls, label: str) -> "Setup":
        return cls("managed", server=label)

    @classmethod
    def named(cls, name: str) -> "Setup":
        if name == "worker-auto":
            return cls("worker", elastic=True)
        method, _, count = name.partition("-")
        if method == "worker" and (
            not count or (count.isdigit() and 0 < int(count) <= MAX_WORKERS)
        ):
            return cls(method, int(count or DEFAULT_WORKERS))
        if name not in METHODS:
            raise unknown("method", name, METHODS)
        return cls(name)

    def __str__(self) -> str:
        if self.elastic:
            return f"{self.method}-auto"
        return f"{self.method}-{self.workers}" if self.workers else self.server or self.method


def configuration(build: Build, setup: Setup, extra: Mapping[str, str]) -> dict[str, str]:
    offered = {"io_method": setup.method, "autovacuum_worker_slots": "1"}
    offered |= {"autovacuum_max_workers": "1"}
    if setup.workers and not setup.elastic:
        offered |= dict.fromkeys(_POOL, str(setup.workers))
    chosen = {name: value for name, value in offered.items() if name in build.settings}
    wanted = {**COMMON, **chosen, **allowed(extra), **FIXED}
    if wanted["huge_pages"].lower() == "try":  # The first server would get them, and the next not.
        wanted["huge_pages"] = "off"
    return wanted


def allowed(settings: Mapping[str, str]) -> dict[str, str]:
    for name in settings:
        if not re.fullmatch(r"[A-Za-z_]\w*(\.\w+)*", name, re.ASCII):
            raise PgaioError(f"{name!r} is not the name of a server setting")
        if name.lower() in _OURS or name.lower().startswith("include"):
            hint = "; use --io-method and --io-workers" if name.startswith("io_") else ""
            raise PgaioError(f"the server setting {name} is not open to change{hint}")
    return {name.lower(): str(value) for name, value in settings.items()}


@cache
def has_setting(build: Build, name: str) -> bool:
    """Any server takes an extension's. Developers' options are unlisted, so the build is asked."""
    if "." in name or name.lower() in build.settings:
        return True
    try:
        ask(build.bindir, name)
    except PgaioError:
        return False
    return True


def for_build(build: Build, settings: Mapping[str, str], builds: Sequence[Build]) -> dict[str, str]:
    """The settings without the names and libraries that only others of the `builds` have."""
    lacking = set(only_in_others(build, settings, builds))
    own = {name: value for name, value in settings.items() if name not in lacking}
    for name, value in own.items():
        if lacking.intersection(listed := libraries_in(name, value)):
            own[name] = ",".join(library for library in listed if library not in lacking)
    return own


def only_in_others(
    build: Build, settings: Mapping[str, str], builds: Sequence[Build]
) -> Iterator[str]:
    for name, value in settings.items():
        if not has_setting(build, name) and any(has_setting(other, name) for other in builds):
            yield name
        for library in libraries_in(name, value):
            if not build.has_module(library) and any(other.has_module(library) for other in builds):
                yield library


def libraries_in(name: str, value: str) -> list[str]:
    """Those that a setting preloads."""
    listed = value.split(",") if name.endswith("_preload_libraries") else []
    return [bare for each in listed if (bare := each.strip(' "').removeprefix("$libdir/"))]


def validate(builds: Sequence[Build], settings: Mapping[str, str]) -> None:
    """Have each build check the values of the names that it has, without starting a server."""
    for name, value in allowed(settings).items():
        if not (having := [build for build in builds if has_setting(build, name)]):
            raise unknown("server setting", name, {n for build in builds for n in build.settings})
        for build in having if "." not in name else ():
            try:
                ask(build.bindir, name, {name: value})
            except PgaioError as error:
                said = " ".join(re.findall(r"(?:FATAL|DETAIL|HINT):\s+(.*)", str(error)))
                where = f" for {name_of(build)}" if len(builds) > 1 else ""
                raise PgaioError(f"bad server setting {name}{where}: {said or error}") from None


def name_of(build: Build) -> str:
    return build.info.name or f"PostgreSQL {build.info.version} ({build.info.digest[:8]})"


def megabytes(buffers: str) -> float:
    """The size of a setting that counts blocks unless it has a unit, such as shared_buffers."""
    amount = re.fullmatch(r"\s*(\d+\.?\d*)\s*([kMGT]?B)?\s*", buffers)
    return float(amount[1]) * _UNITS.get(amount[2], 8192) / 2**20 if amount else 0


def seconds(shown: str) -> float:
    """Of a time as the server shows it, such as `100ms` or `0`."""
    number = shown.rstrip(string.ascii_letters)
    return int(number) * _UNITS[shown.removeprefix(number) or "ms"] / _UNITS["s"]


def render(settings: Mapping[str, str]) -> str:
    escapes = str.maketrans({"\\": "\\\\", "'": "''", "\n": "\\n", "\r": "\\r"})
    return "".join(f"{name} = '{value.translate(escapes)}'\n" for name, value in settings.items())


def read_back(server: Server, wanted: Mapping[str, str]) -> dict[str, str]:
    """Check that each wanted setting holds. Returns them with all that bears on I/O."""
    rows = server.sql(
        "SELECT lower(name), current_setting(name), setting, unit, source, boot_val"
        " FROM pg_settings WHERE lower(name) = ANY(%s) OR name LIKE ANY(%s)",
        [
            [*wanted, "data_checksums", "shared_buffers", "work_mem", "debug_io_direct"],
            ["io\\_%", "%\\_io\\_concurrency"],
        ],
    )
    for name, shown, *rest, _ in rows:
        if name in wanted and not _holds(name, wanted[name], *rest):
            raise PgaioError(f"{name} was set to {wanted[name]!r}, but the server has {shown!r}")
    blocks = {name: int(raw) for name, _, raw, *_ in rows if name.endswith("combine_limit")}
    if len(blocks) == 2 and blocks["io_combine_limit"] > blocks["io_max_combine_limit"]:
        raise PgaioError("io_combine_limit would be clamped in silence; raise io_max_combine_limit")
    server.default_settings = frozenset(
        f"{name}={shown}"
        for name, shown, raw, _, source, default in rows
        if raw == default or source != "configuration file"
    )
    return {name: shown for name, shown, *_ in rows if name != "unix_socket_directories"}


def _holds(name: str, wanted: str, raw: str, unit: str | None, source: Any) -> bool:
    if wanted == "-1":  # The server works the value out.
        return True
    if source != "configuration file":
        return False
    if name == "io_method":
        return raw == wanted
    amount = re.fullmatch(r"([1-9]\d*)\s*([a-zA-Z]*)", wanted)
    if not amount or not raw.isdigit():
        return True
    if not amount[2] or not unit:
        return amount[1] == raw
    size = int(re.sub(r"\D", "", unit) or 1) * _UNITS[unit.lstrip("0123456789")]
    return abs(int(amount[1]) * _UNITS[amount[2]] / size - int(raw)) < 1
