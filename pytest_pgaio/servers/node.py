"""The testgres node that runs pg_ctl for us, as the servers' user."""

import logging
import os
import sys
import tempfile
import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..builds.build import Build
from ..system.workspace import Workspace

_importing = threading.Lock()


@lru_cache(maxsize=128)
def make_node(workspace: Workspace, build: Build, folder: Path, *env: tuple[str, str]) -> Any:
    """Cached, because each new node runs `postgres --version`."""
    with _importing:
        testgres = sys.modules.get("testgres") or _import_testgres(workspace)

    def run(command: Sequence[str], **_: object) -> Any:
        output = workspace.run(
            command, env=build.env | dict(env), cwd=folder, owner=workspace.owner
        )
        return testgres.operations.os_ops.OsCommandResult(command, 0, output, "")

    operations = testgres.LocalOperations()
    operations.run = run
    # An explicit port skips testgres's port locks, which outlive a crash.
    return testgres.PostgresNode(
        base_dir=str(folder), bin_dir=str(build.bindir), port=5432, os_ops=operations
    )


def _import_testgres(workspace: Workspace) -> Any:
    """On import it configures logging, makes a temporary folder and trusts LOGGING_LEVEL."""
    level, usual = os.environ.pop("LOGGING_LEVEL", None), tempfile.tempdir
    tempfile.tempdir = str(workspace.path)
    # basicConfig leaves alone a root logger that has a handler.
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        import testgres
    finally:
        logging.root.removeHandler(placeholder)
        tempfile.tempdir = usual
        if level is not None:
            os.environ["LOGGING_LEVEL"] = level
    return testgres
