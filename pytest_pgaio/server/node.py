"""The testgres node that runs pg_ctl for us, as the servers' user."""

import logging
import os
import tempfile
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from unittest import mock

from ..builds.build import Build
from .workspace import Workspace


@lru_cache(maxsize=8)
def make_node(workspace: Workspace, build: Build, folder: Path) -> Any:
    """Cached, because each new node runs `postgres --version`."""
    testgres = _import_testgres(workspace)

    def run(command: Sequence[str], **_: object) -> Any:
        output = workspace.run(command, env=build.env, cwd=folder, owner=workspace.owner)
        return testgres.operations.os_ops.OsCommandResult(command, 0, output, "")

    operations = testgres.LocalOperations()
    operations.run = run
    # An explicit port skips testgres's port locks, which outlive a crash.
    return testgres.PostgresNode(
        base_dir=str(folder), bin_dir=str(build.bindir), port=5432, os_ops=operations
    )


@cache
def _import_testgres(workspace: Workspace) -> Any:
    """On import it configures logging, makes a temporary folder and trusts LOGGING_LEVEL."""
    with (
        mock.patch.dict(os.environ, LOGGING_LEVEL="WARNING"),
        mock.patch.object(logging, "basicConfig"),
        mock.patch.object(tempfile, "tempdir", str(workspace.path)),
    ):
        import testgres

    return testgres
