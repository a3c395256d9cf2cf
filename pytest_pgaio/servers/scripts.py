"""A user's script or dump, run by psql and pg_restore with the server's rights."""

import gzip
import os
import re
import shutil
import stat
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from io import BufferedReader
from pathlib import Path

import webencodings
from psycopg.sql import SQL, Identifier

from ..builds.build import Build
from ..builds.conda import provision
from ..system.cache import Cache
from ..system.errors import BadFile, PgaioError, Unavailable, tail
from ..system.files import MB, read_text
from .base import Server
from .overheard import Heard, overheard
from .script_inputs import Inputs, digest_of_files
from .tables import user_tables
from .variables import overruled, used_in

SEED = "SELECT setseed(0.18)"
GZIP = b"\x1f\x8b"
ARCHIVES = (b"PGDMP", b"toc.dat\0")
"""How pg_dump's custom and tar formats begin."""
HANDWRITTEN_MB = 16
"""A larger file from pg_dump is not searched for the files and variables that it reads."""
_DUMP = b"PostgreSQL database "

_DAMAGE = (gzip.BadGzipFile, EOFError, zlib.error, UnicodeError)
_READS_SETTING = re.compile(r"(?:current_setting\s*\(\s*'|\bSHOW\s+)(\w+)", re.IGNORECASE)
_PROBLEM = re.compile(r"^psql:(.*?):(\d+): (?:ERROR|FATAL|PANIC|error): +(.*)", re.MULTILINE)
# What a dump says about the server that it came from does not bear on its data.
_HARMLESS = re.compile(
    r'role ".*" does not exist|role "postgres" already exists'
    r'|invalid value for parameter "default_tablespace".*'
)
_SHELL = re.compile(r"^[ \t]*\\!", re.MULTILINE)
_HIDES_STATEMENTS = re.compile(
    r"\b(?:SET\s+(?:\w+\s+)?|set_config\s*\(\s*')(log_statement|log_min_messages)\b", re.IGNORECASE
)
_CLEARING = re.compile(r"DROP\b|ALTER TABLE .* DROP (CONSTRAINT|DEFAULT)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Script:
    path: Path
    files: tuple[Path, ...]
    """It and the files that it reads, or the parts of a dump that is a folder."""
    digest: str
    variables: frozenset[str]
    """The names of those that it uses."""
    settings: frozenset[str]
    """The names of those that it reads."""
    elsewhere: tuple[Path, ...] = ()
    """Further files that it reads, which are not copied for it."""
    unfollowed: str = ""
    """Where it reads something that its digest cannot follow, such as a program's output."""
    overruled: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Where it sets each variable before using it."""

    @classmethod
    def at(cls, given: Path) -> "Script":
        path = Path(os.path.abspath(given.expanduser()))
        try:
            if path.is_dir() and not (path / "toc.dat").is_file():
                raise PgaioError(f"{given} is a folder without toc.dat; expected a script or dump")
            if path.exists() and not (path.is_dir() or path.is_file()):
                raise PgaioError(f"{given} is not a regular file; save it to one")
            inputs = Inputs() if path.is_dir() else Inputs.of(path, searchable_text)
            copied = [path, *(file for file in inputs.staged if _may_read(path, file))]
            files = sorted(path.iterdir()) if path.is_dir() else list(dict.fromkeys(copied))
            named = dict.fromkeys([*inputs.staged, *inputs.others])
            elsewhere = [file for file in named if file not in files]
            text = "\n".join(inputs.texts.values())
            return cls(
                path,
                tuple(files),
                digest_of_files(files if inputs.unfollowed else files + elsewhere),
                frozenset(used_in(text)),
                frozenset(map(str.lower, _READS_SETTING.findall(text))),
                tuple(elsewhere),
                inputs.unfollowed,
                overruled(inputs.texts),
            )
        except OSError as error:
            raise PgaioError(f"cannot read {error.filename or given}: {error.strerror}") from None

    def inputs(self, variables: Mapping[str, str]) -> list[Path]:
        """Every file that it may read. A variable can name one too."""
        named = (self.path.parent / value.strip("'") for value in variables.values())
        return [self.path, *self.files, *self.elsewhere, *filter(os.path.isfile, named)]

    @property
    def megabytes(self) -> int:
        return sum(file.stat().st_size for file in self.files) // MB

    def load(self, server: Server, variables: Mapping[str, str]) -> None:
        if not server.owned:
            raise Unavailable(
                f"{self.path.name} could change any schema, so it is loaded only into a server "
                "of our own; give Dataset the SQL itself"
            )
        with self._staged(server) as script:
            try:
                _run(server, _as_sql(server, script) if _is_archive(script) else script, variables)
            except PgaioError as error:
                raise BadFile(f"cannot load {self.path.name}: {error}") from None

    def play(self, server: Server, text: str, variables: Mapping[str, str]) -> tuple[Heard, int]:
        """Have psql run it as `text`. Returns what it sent, and how many lines of results came."""
        with self._staged(server) as script, overheard(server) as heard:
            script.write_text(text, encoding="utf-8")
            options = ["--set=ON_ERROR_STOP=on", "--set=FETCH_COUNT=1000", "--no-align"]
            options += ["--tuples-only", "--output=|wc -l >.lines"]
            try:
                _psql(server, script, variables, options)
            except PgaioError as error:
                if "exited with code 3" not in str(error):  # Any other may be the server's fault.
                    raise
                found = _PROBLEM.search(str(error).replace("\n    ", "\n"))
                cause = "{}, line {}: {}".format(*found.groups()) if found else str(error)
                raise BadFile(cause) from None
            lines = int((script.parent / ".lines").read_text())
        sent = "\n".join(heard.statements)
        if not heard.plain or len(_SHELL.findall(text)) > len(_SHELL.findall(sent)):
            raise BadFile(
                f"{self.path.name}: only plain statements of one session are timed, so \\connect, "
                "\\bind and \\! cannot stand here; use --setup or --pgbench for those"
            )
        if hiding := _HIDES_STATEMENTS.search(sent):
            raise BadFile(f"{self.path.name} sets {hiding[1]}, which we need; leave that out")
        return heard, lines

    @contextmanager
    def _staged(self, server: Server) -> Iterator[Path]:
        """A copy for the servers' user. Errors in the block name the originals."""
        with _private_folder(server) as top:
            # The copies keep their places, so that each finds the others by relative paths.
            places = {file: top / file.relative_to("/") for file in (*self.files, self.path)}
            for file in self.files:
                places[file].parent.mkdir(parents=True, exist_ok=True)
                if self.path.is_dir():
                    shutil.copyfile(file, places[file])
                else:
                    _stage(file, places[file], unpack=file == self.path)
            server.workspace.give(top)
            try:
                yield places[self.path]
            except BadFile as error:
                raise BadFile(str(error).replace(str(top), "")) from None


def load_text(server: Server, text: str) -> None:
    """As a psql script. On a server that we do not own, only as one transaction of SQL."""
    if server.owned:
        with _private_folder(server) as folder:
            (folder / "Dataset.sql").write_text(text, encoding="utf-8")
            server.workspace.give(folder)
            _run(server, folder / "Dataset.sql", {})
    else:
        server.sql(f"{SEED}; {text}".encode())
        server.disconnect()  # It may have changed search_path or the role.


def read_statements(path: Path) -> str:
    """The text of a workload's file."""
    text = read_text(path.expanduser(), HANDWRITTEN_MB)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadFile(f"{path}, line {line}: PostgreSQL would ignore all after this NUL character")
    return text


def client(build: Build, program: str) -> Build:
    """The build if it has this client program, and otherwise conda-forge's."""
    return build if (build.bindir / program).is_file() else _stock()


def _stock() -> Build:
    with closing(Cache(partial(print, file=sys.stderr))) as cache:
        return provision(cache)


@contextmanager
def _private_folder(server: Server) -> Iterator[Path]:
    folder = server.workspace.new_folder("script")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _open(file: Path, *, unpack: bool = True) -> gzip.GzipFile | BufferedReader:
    with file.open("rb") as content:
        packed = unpack and content.read(2) == GZIP
    return gzip.open(file) if packed else file.open("rb")


def searchable_text(file: Path) -> str:
    """Empty for an archive or a large dump. A damaged file is reported when it is loaded."""
    with suppress(*_DAMAGE), _open(file) as content:
        start = content.read(HANDWRITTEN_MB * MB)
        is_large_dump = _DUMP in start[:100] and content.peek(1)
        if not (start.startswith(ARCHIVES) or is_large_dump):
            return str(webencodings.decode(start + content.read(), "utf-8")[0])
    return ""


def _may_read(script: Path, file: Path) -> bool:
    """Root copies for a script only what is beside it and is no secret."""
    beside = file.resolve().is_relative_to(script.parent.resolve())
    return os.geteuid() != 0 or (beside and bool(file.stat().st_mode & stat.S_IROTH))


def _stage(file: Path, copy: Path, *, unpack: bool) -> None:
    """Copy a script or an archive. psql reads neither gzip nor UTF-16."""
    try:
        with _open(file, unpack=unpack) as content, copy.open("wb") as target:
            if content.peek(8).startswith(ARCHIVES):
                shutil.copyfileobj(content, target)
            else:
                chunks = iter(partial(content.read, MB), b"")
                texts, _ = webencodings.iter_decode(chunks, "utf-8", errors="surrogateescape")
                target.writelines(text.encode(errors="surrogateescape") for text in texts)
    except _DAMAGE as error:
        raise BadFile(f"{file} is damaged: {error}") from None


def _is_archive(path: Path) -> bool:
    if path.is_dir():
        return True
    with path.open("rb") as content:
        return content.read(8).startswith(ARCHIVES)


def _as_sql(server: Server, archive: Path) -> Path:
    script = archive.with_name(f"{archive.name}.sql")
    options: list[str | Path] = ["--no-owner", "--no-privileges", "--no-subscriptions"]
    options += ["--no-tablespaces", f"--file={script}", archive]
    build = client(server.client, "pg_restore")
    try:
        server.run_client([build.bindir / "pg_restore", *options], build.env)
    except PgaioError as error:
        if "compress" not in str(error):
            raise
        # Builds from source have no compression libraries.
        server.run_client([_stock().bindir / "pg_restore", *options], {})
    return script


def _psql(server: Server, script: Path, variables: Mapping[str, str], options: list[str]) -> str:
    """Returns its errors. What the script echoes is of no use, and would hide them."""
    build = client(server.client, "psql")
    command: list[str | Path] = ["sh", "-c", 'exec "$@" >/dev/null', "sh", build.bindir / "psql"]
    command += [f"--set={name}={value}" for name, value in variables.items()]
    command += ["--no-psqlrc", "--quiet", *options, f"--file=./{script.name}"]
    return server.run_client(command, build.env, cwd=script.parent)


def _run(server: Server, script: Path, variables: Mapping[str, str]) -> None:
    options = ["--echo-errors", "--set=ON_ERROR_ROLLBACK=on", f"--command={SEED}"]
    output = _psql(server, script, variables, options)
    if problems := list(_problems(output)):
        more = f"\n    and {len(problems) - 3} more" if len(problems) > 3 else ""
        raise PgaioError("psql says:\n" + tail("\n".join(problems[:3])) + more)
    altered = server.sql("SELECT name FROM pg_file_settings WHERE sourcefile LIKE '%.auto.conf'")
    if altered:
        raise PgaioError(
            f"it sets {altered[0][0]} with ALTER SYSTEM, which would overrule the settings under "
            "test; move that to a configuration file"
        )
    _adopt_database(server)


def _problems(output: str) -> Iterator[str]:
    """psql's errors, but for those that any restore on another server gives."""
    for match in _PROBLEM.finditer(output):
        file, line, message = match.groups()
        echoed = f"psql:{file}:{line}: STATEMENT:  "
        start = output.find(echoed, match.end())
        statement = start >= 0 and _CLEARING.match(output, start + len(echoed))
        nothing_to_drop = statement and message.endswith("does not exist")
        if not nothing_to_drop and not _HARMLESS.fullmatch(message):
            yield f"{file}, line {line}: {message}"


def _adopt_database(server: Server) -> None:
    """Workloads connect to `postgres`, so a database that the script made takes that name."""
    made = server.sql(
        "SELECT datname FROM pg_database WHERE NOT datistemplate AND datname <> 'postgres'"
    )
    if not made or user_tables(server):
        return
    if len(made) > 1:
        names = ", ".join(name for (name,) in made)
        raise PgaioError(f"it makes several databases ({names}); dump the one to measure")
    server.disconnect()
    with server.connect(dbname="template1") as connection:
        connection.execute("DROP DATABASE postgres WITH (FORCE)")
        connection.execute(SQL("ALTER DATABASE {} RENAME TO postgres").format(Identifier(*made[0])))
