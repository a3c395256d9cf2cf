"""The data that a workload runs on."""

import os
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from ..builds.build import digest_of
from ..servers.base import Server
from ..servers.script_inputs import Inputs, digest_of_files
from ..servers.scripts import Script, load_text, searchable_text
from ..servers.tables import user_tables
from ..servers.variables import check_effective, checked
from ..system.errors import BadFile, PgaioError
from .pgbench_init import parse_init

File = str | os.PathLike[str]
Pairs = tuple[tuple[str, str], ...]

_FILE_NAME = re.compile(r"[^\s;]+\.(sql|dump|gz|tar|backup)")
# Those of extensions, those that find extensions, and those that change what is stored or can be.
_SHAPING_SETTINGS = re.compile(
    r".*\..*|\w+_path|\w+_libraries|max_locks_per_transaction|allow_\w+"
    r"|default_(table_access_method|toast_compression|statistics_target)"
)
_THIS_RUN = secrets.token_hex(4)


@dataclass(frozen=True)
class Dataset:
    """Data that is generated once, with a fixed seed, then frozen, analyzed and cached."""

    sql: str = ""
    pgbench_scale: int = 0
    name: str = "custom"
    megabytes: int = 100
    """Its rough size, for the estimate of disk space."""
    _: KW_ONLY
    scripts: tuple[Script, ...] = ()
    init: tuple[str, ...] = ()
    """Options of `pgbench --initialize` beside the scale."""
    variables: Pairs = ()
    settings: Pairs = ()
    """Of the server that generates it."""

    def __post_init__(self) -> None:
        names_a_file = isinstance(self.sql, str) and _FILE_NAME.fullmatch(self.sql)
        if not isinstance(self.sql, str) or names_a_file:
            raise PgaioError(
                f"Dataset takes SQL text; for a file, write Dataset.from_file({str(self.sql)!r})"
            )

    @classmethod
    def from_file(
        cls,
        path: File | Sequence[File] = (),
        *more: File,
        init: str | None = None,
        variables: Mapping[str, object] | None = None,
    ) -> Self:
        """psql scripts or any output of pg_dump, gzipped or not, to be loaded in this order.

        `init` holds options of `pgbench --initialize`, which then runs first.
        """
        paths = [path] if isinstance(path, str | os.PathLike) else path
        scripts = tuple(Script.at(Path(each)) for each in (*paths, *more))
        if not scripts and init is None:
            raise PgaioError("Dataset.from_file needs a file, or init")
        scale, options = (0, ()) if init is None else parse_init(init)
        name = scripts[0].path.name.partition(".")[0] or "custom" if scripts else f"pgbench{scale}"
        megabytes = max(100, 15 * scale + 2 * sum(script.megabytes for script in scripts))
        data = cls("", scale, name, megabytes, scripts=scripts, init=options)
        return data.with_variables(variables or {})

    @property
    def uses(self) -> set[str]:
        """The variables that its scripts use."""
        return {name for script in self.scripts for name in script.variables}

    def with_variables(self, variables: Mapping[str, object]) -> Self:
        """Only those that it uses, so that no other makes it load again."""
        used = tuple(pair for pair in checked(variables).items() if pair[0] in self.uses)
        for script in self.scripts:
            check_effective(dict(used), script.overruled)
        return replace(self, variables=used)

    def under(self, settings: Mapping[str, str]) -> Self:
        """As it is generated under these settings. Most, such as work_mem, leave it the same."""
        if not (self.sql or self.scripts):
            return self
        named = {name for script in self.scripts for name in script.settings}
        given = {name.lower(): str(value) for name, value in settings.items()}
        shaping = (name for name in given if name in named or _SHAPING_SETTINGS.fullmatch(name))
        kept = tuple((name, given[name]) for name in sorted(shaping))
        # A copy would search its text for files again.
        return self if kept == self.settings else replace(self, settings=kept)

    @property
    def files(self) -> list[Path]:
        """Those of the user's that it is made from."""
        read = [file for script in self.scripts for file in script.inputs(dict(self.variables))]
        return [*read, *self._text_inputs.staged, *self._text_inputs.others]

    @property
    def unfollowed(self) -> str:
        """Where it reads something that could change unseen. Such data is never cached."""
        places = (script.unfollowed for script in self.scripts)
        return next(filter(None, places), self._text_inputs.unfollowed)

    @property
    def key(self) -> str:
        """Two with the same key hold the same data."""
        return f"{self.identity}_{_THIS_RUN}" if self.unfollowed else self.identity

    @property
    def identity(self) -> str:
        """What baselines know it by."""
        name = re.sub(r"\W", "_", self.name, flags=re.ASCII)[:40]
        source = " ".join(script.digest for script in self.scripts) or self.sql
        options = [repr(part) for part in (self.init, self.variables, self.settings) if part]
        options += self._text_digests
        digest = digest_of([source, str(self.pgbench_scale), *options, *self._extension_files()])
        return f"{name}-{digest}"

    @property
    def is_empty(self) -> bool:
        return not (self.sql or self.pgbench_scale or self.scripts)

    def create(self, server: Server) -> None:
        if self.pgbench_scale:
            server.pgbench("--initialize", "--quiet", f"--scale={self.pgbench_scale}", *self.init)
        for script in self.scripts:
            self._load(server, script)
        if self.sql:
            load_text(server, self.sql)
        tables = user_tables(server)
        # Objects from this id on were made after initdb.
        functions = "SELECT 1 FROM pg_proc WHERE oid >= 16384"
        if self.scripts and not tables and not server.sql(functions):
            paths = " and ".join(str(script.path) for script in self.scripts)
            raise BadFile(f"{paths} made no table; is it empty, or is a COMMIT missing?")
        # One by one: a bare VACUUM would also touch the other schemas of a managed server.
        for table in tables:
            server.sql(f"VACUUM (FREEZE, ANALYZE) {table}".encode())

    @cached_property
    def _text_inputs(self) -> Inputs:
        """The text runs in a folder of its own, where only absolute paths lead anywhere."""
        itself = Path(os.devnull, "Dataset.sql")
        return Inputs.of(itself, lambda file: self.sql if file == itself else searchable_text(file))

    @cached_property
    def _text_digests(self) -> list[str]:
        inputs = self._text_inputs
        files = [] if inputs.unfollowed else inputs.staged + inputs.others
        return [digest_of_files(files)] if files else []

    def _load(self, server: Server, script: Script) -> None:
        try:
            script.load(server, dict(self.variables))
        except BadFile as error:
            if self.pgbench_scale or not re.search(r'"\S*pgbench_\w+" does not exist', str(error)):
                raise
            raise BadFile(
                f"{error}\n--init '-s 10' makes pgbench's tables first, as init='-s 10' does for "
                "Dataset.from_file"
            ) from None

    def _extension_files(self) -> list[Path]:
        """An extension that lies outside the build may be edited between two runs."""
        folders = dict(self.settings).get("extension_control_path", "").split(":")
        found = (Path(folder).glob("extension/*") for folder in folders if folder.startswith("/"))
        return [file for files in found for file in sorted(files) if file.is_file()]


def pgbench_data(scale: int) -> Dataset:
    return Dataset(pgbench_scale=scale, name=f"pgbench{scale}", megabytes=15 * scale)
