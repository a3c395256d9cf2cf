"""What a workload may do with a server, whether or not we own it."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg.abc import Params
from psycopg.sql import SQL, Composed

from ..builds.build import Build
from ..system.errors import Unavailable
from .workspace import Workspace

Connection = psycopg.Connection[tuple[Any, ...]]
_environment_lock = threading.Lock()


class Server:
    """A running PostgreSQL server. `connect`, `sql`, `setting` and `pgbench` are public."""

    owned = False
    timed = True
    """False under callgrind, where each needless statement is dear."""

    def __init__(
        self, workspace: Workspace, client: Build, parameters: Mapping[str, str], timeout: float
    ) -> None:
        self.workspace = workspace
        self.timeout = timeout
        self.client = client
        self._parameters = dict(parameters)
        self._session: Connection | None = None

    def connect(self, **changes: str) -> Connection:
        """A new connection in autocommit mode. The caller closes it."""
        # libpq fills every gap in the parameters from PG* variables.
        with _environment_lock, _without_pg_variables():
            conninfo = psycopg.conninfo.make_conninfo("", **(self._parameters | changes))
            return psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)

    @property
    def session(self) -> Connection:
        if self._session is None:
            self._session = self.connect()
        return self._session

    def sql(
        self, query: str | bytes | SQL | Composed, parameters: Params | None = None
    ) -> list[tuple[Any, ...]]:
        """Run a statement in the server's standing session and return its rows."""
        cursor = self.session.execute(query, parameters)
        return cursor.fetchall() if cursor.description else []

    def setting(self, name: str) -> str | None:
        value: str | None = self.sql("SELECT current_setting(%s, true)", [name])[0][0]
        return value

    def pgbench(self, *arguments: str | Path) -> str:
        """Run pgbench against this server and return what it printed."""
        return self.run_client([self.client.bindir / "pgbench", *arguments], self.client.env)

    def run_client(
        self, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path | None = None
    ) -> str:
        """The connection, and so any password, travels in the environment and never in argv."""
        variables = {
            option.envvar.decode(): self._parameters[option.keyword.decode()]
            for option in psycopg.pq.Conninfo.get_defaults()
            if option.envvar and option.keyword.decode() in self._parameters
        }
        # A user's script can run shell commands, and must not get root's rights that way.
        owner = self.workspace.owner if self.owned else None
        return self.workspace.run(
            command, env={**env, **variables}, cwd=cwd, owner=owner, timeout=self.timeout
        )

    @property
    def address(self) -> dict[str, str]:
        info = self.session.info
        return {"host": info.host, "port": str(info.port), "user": info.user, "db": info.dbname}

    def set_cache(self, state: str, relations: Sequence[str]) -> None:
        """Put relations into the page cache (`cached`) or out of it (`cold`).

        Shared buffers need no care: every sample has a newly started server.
        """
        if state == "cold":
            raise Unavailable("the cache of a server that we do not own cannot be made cold")

    def add_extension(self, name: str) -> None:
        raise Unavailable(f"{name} needs a superuser")

    def flush(self) -> None:
        """Write out what earlier work left dirty, where that is allowed."""

    def disconnect(self) -> None:
        if self._session is not None:
            self._session.close()
            self._session = None


@contextmanager
def _without_pg_variables() -> Iterator[None]:
    names = [name for name in os.environ if name.startswith("PG") and not name.startswith("PGAIO_")]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)
