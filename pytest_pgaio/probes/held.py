"""A server that is held from one count to the next."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from ..hosts.host import Variant
from ..hosts.local_host import LocalHost
from ..servers.local import LocalServer
from ..workloads.base import Workload

S = TypeVar("S", bound=LocalServer)


class HeldServer(ABC, Generic[S]):
    """It has the variant's build, settings and data, and starts on first use."""

    def __init__(self, host: LocalHost, variant: Variant) -> None:
        self.variant = variant
        self._host = host
        self._stack = ExitStack()
        self._server: S | None = None
        self.started = False
        self._sound = False
        """Whether all that it was last used for went well."""

    @property
    def server(self) -> S:
        if not self._server:
            folder = self._stack.enter_context(self._host.spare_copy(self.variant))
            self._server = server = self._make(folder)
            logs = self._host.resources.logs
            self._stack.callback(logs.move_server_log, self.variant.gate, server.log)
            self._stack.callback(server.close)
            with self.watched():
                server.start()
            self.started = True
            self._host.default_settings |= server.default_settings
        return self._server

    @abstractmethod
    def _make(self, folder: Path) -> S: ...

    @contextmanager
    def watched(self) -> Iterator[None]:
        server = self.server
        self._sound = False
        with server.watched():
            yield
        self._sound = True

    def can_count(self, workload: Workload) -> bool:
        """Whether its count here would be the same as on a new server."""
        return self._sound

    @property
    def is_small(self) -> bool:
        """Whether it may stay, with its copy of the data, when no count waits for it."""
        return self._host.has_little_data(self.variant)

    def abort(self) -> None:
        """From another thread: make the count that is under way fail at once."""
        if server := self._server:
            server.end_at_once()

    def close(self) -> None:
        self._stack.close()
