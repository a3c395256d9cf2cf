"""A relay between psql and a server, which stops before and after each statement.

So psql itself splits a file into statements, and follows its variables and commands. The messages
are in PostgreSQL's manual, under "Frontend/Backend Protocol".
"""

import asyncio
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..builds.build import digest_of

SOCKET = ".s.PGSQL.5432"
_COPY_DATA, _GOODBYE, _WANT_READY = (b"d", b"c", b"f"), b"X", (b"Q", b"S", b"F")


class Request(NamedTuple):
    """It is the same wherever a file is played."""

    text: str
    earlier: int
    """How often that text was sent before."""


@dataclass(frozen=True)
class Reply:
    """All that the server sent for a statement."""

    data: bytes

    @property
    def answer(self) -> str:
        """The same for the same rows in any order, and for an error from any line of code."""
        parts = []
        for kind, body in self._messages():
            if kind in b"EN":
                parts += [field for field in body.split(b"\0") if field[:1] in (b"C", b"M")]
            elif kind in b"DdCV":
                parts.append(body)
        return digest_of(part.hex() for part in sorted(parts))

    @property
    def failed(self) -> bool:
        return any(kind == b"E" for kind, _ in self._messages())

    @property
    def plan(self) -> str:
        """The rows of its first result, where that is of an EXPLAIN."""
        rows = []
        for kind, body in self._messages():
            if kind == b"D":
                rows.append(body[6:].decode(errors="replace"))
            elif kind == b"C":
                return "\n".join(rows) if body == b"EXPLAIN\0" else ""
        return ""

    def _messages(self) -> Iterator[tuple[bytes, bytes]]:
        start = 0
        while start < len(self.data):
            end = start + 1 + int.from_bytes(self.data[start + 1 : start + 5])
            yield self.data[start : start + 1], self.data[start + 5 : end]
            start = end


class Listener:
    """The server is idle during both calls."""

    def before(self, request: Request, backend: int) -> Reply | str | None:
        """It may give a reply that psql gets in place of the server's, or SQL to send first."""
        return None

    def after(self, request: Request, reply: Reply, backend: int) -> None:
        """Only where the server was asked."""

    @property
    def finished(self) -> bool:
        """Whether the rest of the file is of no interest."""
        return False


class Relay:
    def __init__(self, server: Path, listener: Listener, varying: str) -> None:
        """`server` is its socket's folder. `varying` is a path that no request is known by."""
        self.server, self.listener = server, listener
        self._varying = varying
        self._sent = Counter[str]()

    def run(self, folder: Path, client: Callable[[], object]) -> None:
        """Listen in `folder` for as long as `client` runs."""
        asyncio.run(self._serve(folder, client))

    def request(self, kind: bytes, body: bytes) -> Request:
        """In the extended protocol, the text follows the name of the prepared statement."""
        raw = body.split(b"\0")[int(kind == b"P")] if kind in b"QP" else b""
        text = raw.decode(errors="replace").replace(self._varying, "")
        self._sent[text] += 1
        return Request(text, self._sent[text] - 1)

    async def _serve(self, folder: Path, client: Callable[[], object]) -> None:
        connections = []

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            connections.append(asyncio.create_task(_Connection(self, reader, writer).run()))

        async with await asyncio.start_unix_server(accept, folder / SOCKET):
            (folder / SOCKET).chmod(0o777)  # Its folder is private.
            try:
                await asyncio.to_thread(client)
            finally:
                await asyncio.gather(*connections)


class _Connection:
    def __init__(
        self, relay: Relay, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._relay, self._from_client, self._to_client = relay, reader, writer
        self._backend = 0
        self._request: Request | None = None
        self._reply = bytearray()
        self._awaited = 1
        """How many times the server has yet to say that it is ready."""

    async def run(self) -> None:
        """Until either end hangs up."""
        try:
            with suppress(ConnectionError, FileNotFoundError, asyncio.IncompleteReadError):
                reader, writer = await asyncio.open_unix_connection(self._relay.server / SOCKET)
                pumps = [asyncio.create_task(p) for p in (self._up(writer), self._down(reader))]
                done, pending = await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
                for pump in pending:
                    pump.cancel()
                writer.close()
                await asyncio.gather(*done)
        finally:
            self._to_client.close()

    async def _up(self, to_server: asyncio.StreamWriter) -> None:
        size = await self._from_client.readexactly(4)
        to_server.write(size + await self._from_client.readexactly(int.from_bytes(size) - 4))
        listener = self._relay.listener
        while True:
            kind, body = await _receive(self._from_client)
            if not (self._request or self._awaited or kind in (*_COPY_DATA, _GOODBYE)):
                if listener.finished:
                    return
                request = self._relay.request(kind, body)
                instead = listener.before(request, self._backend)
                if kind == b"Q" and isinstance(instead, Reply):
                    self._to_client.write(instead.data)
                    continue
                if kind == b"Q" and isinstance(instead, str):
                    body = f"{instead}\n;".encode() + body
                self._request, self._reply = request, bytearray()
            self._awaited += kind in _WANT_READY
            to_server.write(_message(kind, body))

    async def _down(self, from_server: asyncio.StreamReader) -> None:
        while True:
            kind, body = await _receive(from_server)
            self._reply += (message := _message(kind, body))
            if kind == b"K":
                self._backend = int.from_bytes(body[:4])
            self._awaited -= kind == b"Z"
            if kind == b"Z" and self._request and not self._awaited:
                self._relay.listener.after(self._request, Reply(bytes(self._reply)), self._backend)
                self._request = None
            self._to_client.write(message)


async def _receive(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    kind, size = struct.unpack("!cI", await reader.readexactly(5))
    return kind, await reader.readexactly(size - 4)


def _message(kind: bytes, body: bytes) -> bytes:
    return struct.pack("!cI", kind, len(body) + 4) + body
