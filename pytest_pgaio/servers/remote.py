"""Connecting to a server that we do not own, so that psycopg and client programs do it alike."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import psycopg

from ..system.errors import PgaioError
from .base import Server, _without_pg_variables

DEFAULTS = {"connect_timeout": "15", "client_encoding": "UTF8", "tcp_user_timeout": "60000"}
FILE_VARIABLES = ("PGPASSFILE", "PGSERVICEFILE", "PGSYSCONFDIR")
PATHS = ("passfile", "sslrootcert", "sslcert", "sslkey", "sslcrl", "sslcrldir", "sslkeylogfile")
SECRETS = ("password", "sslpassword")


class RemoteServer(Server):
    def run_client(
        self, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path | None = None
    ) -> str:
        """With the user's home, for `~/.postgresql`. No secret shows in the process list."""
        variables = {**env, "HOME": str(Path.home()), "PGSERVICE": "pgaio"}
        lines = ["[pgaio]"]
        for option in psycopg.pq.Conninfo.get_defaults():
            if (value := self._parameters.get(name := option.keyword.decode())) is None:
                continue
            if option.envvar:
                variables[option.envvar.decode()] = value
            elif "\n" in value or value != value.rstrip():
                raise PgaioError(f"pgbench cannot be given a {name} with a line break or end space")
            else:  # Such as sslpassword, which has no variable.
                lines.append(f"{name}={value}")
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=self.workspace.path) as service:
            print(*lines, sep="\n", file=service, flush=True)
            variables["PGSERVICEFILE"] = service.name
            return self.workspace.run(command, env=variables, cwd=cwd, timeout=self.timeout)


def resolve(given: Mapping[str, str]) -> dict[str, str]:
    """The parameters that a connection really used, in a form that holds in any folder.

    The service is spelt out. Left to a client program, its `options` would go over our
    search_path, and pgbench would drop the user's own tables.
    """
    files = {name: os.environ[name] for name in FILE_VARIABLES if name in os.environ}
    with _without_pg_variables():
        os.environ.update(files)
        conninfo = psycopg.conninfo.make_conninfo("", **(DEFAULTS | dict(given)))
        with psycopg.connect(conninfo) as connection:
            used = {
                option.keyword.decode(): os.fsdecode(option.val)
                for option in connection.pgconn.info
                if option.val and option.val != option.compiled
            }
    for name in ("service", "servicefile"):
        used.pop(name, None)
    for name in PATHS:
        # Not every value is a file: `system` is a keyword, and a key may be in an OpenSSL engine.
        if used.get(name, "system") != "system" and os.path.exists(used[name]):
            used[name] = os.path.abspath(used[name])
    return used
