"""Playing a test file through psql, as pg_regress does."""

import shutil
import threading
from contextlib import suppress
from pathlib import Path

from psycopg.sql import SQL, Identifier

from ..servers.local import LocalServer
from ..system.errors import PgaioError
from ..system.workspace import Workspace
from .relay import SOCKET, Listener, Relay
from .tree import DATABASE, SqlTest, Suite

SERVER_ENV = {"PGHOST": "/proc/self/cwd/../socket", "PGUSER": "postgres"}
"""For the tests of dblink and postgres_fdw, in which the server connects to itself."""
_CLIENT_ENV = {
    "PGTZ": "America/Los_Angeles",
    "PGDATESTYLE": "Postgres, MDY",
    "PGOPTIONS": "-c intervalstyle=postgres_verbose",
    # The server expands it, so each build loads its own module from one and the same state.
    "PG_LIBDIR": "$libdir",
    "PG_DLSUFFIX": ".so",
}
_OTHERS_HAVE_GONE = (
    "SELECT count(*) = 0 FROM pg_stat_get_activity(NULL)"
    " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
)


class Player:
    """It plays copies of the tests, which the servers' user can read."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._copies: dict[Suite, Path] = {}
        self._lock = threading.Lock()

    def prepare(self, server: LocalServer, suite: Suite) -> None:
        """On an empty cluster, before the suite's first test."""
        server.sql(SQL("CREATE DATABASE {} TEMPLATE template0").format(Identifier(DATABASE)))
        with server.connect(dbname=DATABASE) as connection:
            for name in suite.extensions:
                connection.execute(SQL("CREATE EXTENSION {} CASCADE").format(Identifier(name)))

    def play(self, server: LocalServer, test: SqlTest, listener: Listener | None = None) -> None:
        """Statements may fail, and psql may give up. See `await_end`."""
        source, output = self._copy_of(test), server.folder / "output"
        socket = Path(server.address["host"])
        if not output.exists():
            (output / "results").mkdir(parents=True)
            self._workspace.give(output)
            (server.folder / "socket").symlink_to(socket)
        env = {**_CLIENT_ENV, **server.client.env, "PGAPPNAME": f"pg_regress/{test.name}"}
        env |= {"PG_ABS_SRCDIR": str(source), "PG_ABS_BUILDDIR": str(output)}

        def psql(host: Path) -> None:
            options = ["--no-psqlrc", "--quiet", "--output=/dev/null", f"--host={host}"]
            options += [f"--dbname={DATABASE}", f"--file=sql/{test.name}.sql"]
            with suppress(PgaioError):
                server.run_client([server.client.bindir / "psql", *options], env, cwd=source)

        if not listener:
            psql(socket)
            return
        folder = self._workspace.new_folder("relay", for_socket=True)
        try:
            Relay(socket, listener, str(output)).run(folder, lambda: psql(folder))
        finally:
            (folder / SOCKET).unlink(missing_ok=True)
            folder.rmdir()

    def await_end(self, server: LocalServer) -> None:
        """Raises if the test has crashed the server. A dead backend stays listed until then."""
        server.wait_until(_OTHERS_HAVE_GONE)

    def _copy_of(self, test: SqlTest) -> Path:
        with self._lock:
            if test.suite not in self._copies:
                copy = self._workspace.new_folder("tests") / test.suite.name
                unused = shutil.ignore_patterns("expected", "results", "tmp_check*", "*.o", "*.so")
                source = test.root / test.suite.folder
                shutil.copytree(source, copy, ignore=unused, ignore_dangling_symlinks=True)
                (copy / "results").mkdir()
                self._workspace.give(copy)
                self._copies[test.suite] = copy
        return self._copies[test.suite]
