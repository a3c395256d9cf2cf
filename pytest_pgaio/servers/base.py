"""What a workload may do with a server, whether or not we own it."""

import os
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import psutil
import psycopg
from psycopg.abc import Params
from psycopg.sql import SQL, Composed

from ..builds.build import Build
from ..system.errors import Unavailable
from ..system.workspace import Workspace

Rows = list[tuple[Any, ...]]
Connection = psycopg.Connection[tuple[Any, ...]]
POLL = 0.003
_environment_lock = threading.Lock()


class Server:
    """A running PostgreSQL server. `connect`, `sql`, `setting` and `pgbench` are public."""

    owned = False
    timed = True
    """False under callgrind, where each needless statement is expensive."""
    default_settings: frozenset[str] = frozenset()
    """Those of its settings, as `name=value`, that it would also have had by default."""
    elastic = False
    """Whether I/O workers come and go."""

    def __init__(
        self, workspace: Workspace, client: Build, parameters: Mapping[str, str], timeout: float
    ) -> None:
        self.workspace = workspace
        self.timeout = timeout
        self.client = client
        self._parameters = dict(parameters)
        self._sessions: dict[str, Connection] = {}
        self.pending: dict[str, Future[Rows]] = {}
        """The last statement that was sent to each named session."""
        self.transcript: list[str] | None = None
        """If set, `sql` adds each statement to it."""
        self.families: dict[tuple[str, ...], list[int]] = {}
        """What `tables.family` need not ask again, for tables that nothing drops or indexes."""
        self._watched_version: Rows | None = None
        self.data_changed = False
        """Whether a watched workload has written, so that no other sample may use this data."""

    def local(self, need: str) -> Self:
        """This server with the means to stop, crash and copy it, for the purpose `need`."""
        if not self.owned:
            raise Unavailable(f"{need} needs a server of our own")
        return self

    def connect(self, **changes: str) -> Connection:
        """A new connection in autocommit mode. The caller closes it."""
        # libpq fills every gap in the parameters from PG* variables.
        with _environment_lock, _without_pg_variables():
            conninfo = psycopg.conninfo.make_conninfo("", **(self._parameters | changes))
            return psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)

    @property
    def session(self) -> Connection:
        return self.named_session("")

    @property
    def connected(self) -> bool:
        return bool(self._sessions)

    def named_session(self, name: str) -> Connection:
        """One of any number of standing sessions. It ends with the server."""
        if name not in self._sessions:
            self._sessions[name] = self.connect()
        return self._sessions[name]

    @contextmanager
    def other_session(self) -> Iterator[None]:
        """Within the block, `sql` leaves the standing session's backend as it is."""
        standing, self._sessions[""] = self.session, self.connect()
        try:
            yield
        finally:
            self.session.close()
            self._sessions[""] = standing

    @contextmanager
    def clients_under(self, settings: Mapping[str, str]) -> Iterator[None]:
        """Connections that are made within the block start with these settings."""
        usual = self._parameters
        words = (re.sub(r"([\s\\])", r"\\\1", f"--{n}={value}") for n, value in settings.items())
        self._parameters = usual | {"options": " ".join(words)}
        try:
            yield
        finally:
            self._parameters = usual

    def sql(self, query: str | bytes | SQL | Composed, parameters: Params | None = None) -> Rows:
        """Run a statement in the server's standing session and return its rows."""
        cursor = self.cursor_over(query, parameters)
        return cursor.fetchall() if cursor.description else []

    def cursor_over(
        self, query: str | bytes | SQL | Composed, parameters: Params | None = None
    ) -> psycopg.Cursor[tuple[Any, ...]]:
        if self.transcript is not None:
            self.transcript.append(psycopg.ClientCursor(self.session).mogrify(query, parameters))
        return self.session.execute(query, parameters)

    def send(self, name: str, query: str) -> None:
        """Start a query in a named session. Its rows will be in `pending[name]`."""
        session, thread = self.named_session(name), ThreadPoolExecutor(1)
        self.pending[name] = thread.submit(lambda: session.execute(query.encode()).fetchall())
        thread.shutdown(wait=False)

    def wait_until(self, query: str, parameters: Params | None = None) -> None:
        """Repeat a query until it returns true. The sample's deadline ends a vain wait."""
        while self.sql(query, parameters) != [(True,)]:
            time.sleep(POLL)

    def await_clients(self) -> None:
        """Processes report their counts a moment after their work, as they exit or go to sleep."""
        others = (
            "SELECT pid FROM pg_stat_activity WHERE pid <> ALL(%s)"
            " AND (backend_type IN ('client backend', 'parallel worker')"
            " OR backend_type IN ('checkpointer', 'background writer') AND wait_event IS NULL)"
        )
        standing = [
            session.info.backend_pid for session in (self.session, *self._sessions.values())
        ]
        patience = time.monotonic() + 2
        while self.sql(others, [standing]) and time.monotonic() < patience:
            time.sleep(POLL)

    def io_workers(self) -> list[psutil.Process]:
        """Those that we can see."""
        return []

    def watch_data(self) -> None:
        """Until `check_data`, note in `data_changed` whether anything writes."""
        self._watched_version = self._data_version()

    def check_data(self) -> None:
        if self._watched_version is not None:
            self.data_changed |= self._data_version() != self._watched_version
        self._watched_version = None

    def restore_data(self) -> None:
        """Undo what was written while the data was watched, if the host does not see to that."""

    def _data_version(self) -> Rows:
        """Strangers take transaction ids too, so this goes by the statistics of our schema."""
        if self.session.info.server_version >= 150000:
            self.sql("SELECT pg_stat_force_next_flush()")
        return self.sql(
            "SELECT relid, pg_relation_filenode(relid), n_tup_ins + n_tup_upd + n_tup_del"
            " FROM pg_stat_user_tables WHERE schemaname = current_schema() ORDER BY 1"
        )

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
        for name, statement in self.pending.items():
            if not statement.done():
                # It may wait for a lock, and its thread would outlive the connection.
                with suppress(psycopg.Error):
                    self._sessions[name].cancel_safe(timeout=5)
                statement.exception()
        self.pending.clear()
        while self._sessions:
            self._sessions.popitem()[1].close()


@contextmanager
def _without_pg_variables() -> Iterator[None]:
    names = [name for name in os.environ if name.startswith("PG") and not name.startswith("PGAIO_")]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)
