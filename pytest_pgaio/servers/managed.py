"""A server that we do not own: an ordinary role, and only schemas that we create."""

import secrets
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg import sql

from ..builds.build import Build
from ..system.errors import PgaioError
from ..system.workspace import Workspace
from .base import Server
from .remote import SECRETS, RemoteServer, resolve
from .settings import read_back

COMMENT = "made by pytest-pgaio, which drops it when no run is using it"


class Managed:
    def __init__(self, label: str, conninfo: str, workspace: Workspace, client: Build) -> None:
        self.label = label
        self._workspace = workspace
        self._client = client
        self._schemas: dict[str, str] = {}
        self._parameters = parse_conninfo(label, conninfo)
        with self._errors():
            self._parameters = resolve(self._parameters)
            # This session holds a lock on each of our schemas, which tells other runs that we live.
            self._keeper = RemoteServer(workspace, client, self._parameters, 60)
            self.version = self._keeper.session.info.server_version
            self.settings = read_back(self._keeper, {})
            self.round_trip = statistics.median(self._ping() for _ in range(15))
            self._drop_abandoned()

    @contextmanager
    def serving(
        self, key: str, create: Callable[[Server], None], timeout: float
    ) -> Iterator[Server]:
        """The server as seen from the schema that holds the data set `key`."""
        with self._errors():
            if key not in self._schemas:
                schema = self._schemas[key] = self._new_schema()
                try:
                    with self._inside(schema, 86400 * 7) as server:
                        create(server)
                except Exception:
                    self._drop(self._schemas.pop(key))
                    raise
            with self._inside(self._schemas[key], timeout) as server:
                yield server
            if server.data_changed:
                self._drop(self._schemas.pop(key))

    def close(self) -> None:
        # In a new session: the old one may have timed out while the gates ran.
        self._keeper.disconnect()
        with self._errors():
            while self._schemas:
                self._drop(self._schemas.popitem()[1])
            self._keeper.disconnect()

    @contextmanager
    def _inside(self, schema: str, timeout: float) -> Iterator[Server]:
        options = f"-c search_path={schema} -c statement_timeout={int(timeout * 1000)}"
        given = self._parameters.get("options", "")
        parameters = {**self._parameters, "options": f"{given} {options}"}
        server = RemoteServer(self._workspace, self._client, parameters, timeout)
        try:
            # A pooler may drop startup options, and pgbench -i would then drop the user's tables.
            if server.sql("SELECT current_schemas(false)::text[]")[0][0] != [schema]:
                raise PgaioError("the server ignores our search_path; connect without a pooler")
            yield server
        finally:
            server.disconnect()

    def _new_schema(self) -> str:
        name = f"pgaio_{secrets.token_hex(6)}"
        self._keeper.sql("SELECT pg_advisory_lock(hashtext(%s))", [name])
        statement = sql.SQL("CREATE SCHEMA {0}; COMMENT ON SCHEMA {0} IS {1}")
        self._keeper.sql(statement.format(sql.Identifier(name), COMMENT))
        return name

    def _drop(self, name: str) -> None:
        self._keeper.sql(sql.SQL("DROP SCHEMA IF EXISTS {} CASCADE").format(sql.Identifier(name)))

    def _drop_abandoned(self) -> None:
        rows = self._keeper.sql(
            "SELECT nspname FROM pg_namespace WHERE nspname ~ '^pgaio_[0-9a-f]{12}$'"
            " AND pg_get_userbyid(nspowner) = current_user"
            " AND obj_description(oid, 'pg_namespace') = %s",
            [COMMENT],
        )
        for (name,) in rows:
            if self._keeper.sql("SELECT pg_try_advisory_lock(hashtext(%s))", [name])[0][0]:
                self._drop(name)

    def _ping(self) -> float:
        started = time.perf_counter()
        self._keeper.sql("SELECT 1")
        return time.perf_counter() - started

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, PgaioError) as error:
            text = f"server {self.label}: {str(error).strip()}"
            for secret in filter(None, map(self._parameters.get, SECRETS)):
                text = text.replace(secret, "***")
            kind = type(error) if isinstance(error, PgaioError) else PgaioError
            raise kind(text) from None


def parse_conninfo(label: str, conninfo: str) -> dict[str, str]:
    with suppress(psycopg.Error):
        return {
            key: str(value) for key, value in psycopg.conninfo.conninfo_to_dict(conninfo).items()
        }
    # libpq's own message may quote the password.
    raise PgaioError(f"the connection string of {label!r} is neither key=value pairs nor a URI")
