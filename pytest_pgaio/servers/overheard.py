"""What a client program sends to a server of ours, and the plans that it gets, from the log."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from .base import Server
from .local import as_local

_LOGGING = {
    "log_statement": "all",
    "log_min_messages": "warning",
    "log_error_verbosity": "default",
}
_EXPLAINING = {
    "auto_explain.log_min_duration": "0",
    "auto_explain.log_format": "text",
    "auto_explain.log_analyze": "on",
    "auto_explain.log_buffers": "on",
    "auto_explain.log_timing": "off",
}
# The server starts each further line of a message with a tab.
_MESSAGE = re.compile(
    r"^(?!\t)(?:.*?\[(?P<pid>\d+)\])?.*?LOG:  "
    r"(?:(?P<how>statement|execute [^:]*): |duration: \S+ ms  plan:\n\tQuery Text: )"
    r"(?P<text>.*(?:\n\t.*)*)",
    re.MULTILINE,
)
_TOP_NODE = re.compile(r"^\S.*  \(cost=", re.MULTILINE)
_ESTIMATES = re.compile(r"  \(cost=.*|\n *Buffers: .*|\n(?:JIT|Query Identifier):(?s:.*)")
_BUFFERS = re.compile(r"^  Buffers: (.*)", re.MULTILINE)


class Explained(NamedTuple):
    statement: str
    plan: str
    buffers: int = 0
    """How many times it took a page, whether or not it had to read that."""


@dataclass
class Heard:
    statements: list[str] = field(default_factory=list)
    plans: list[Explained] = field(default_factory=list)
    """Empty if the build has no auto_explain."""
    plain: bool = True
    """Whether one session sent all statements, by the simple protocol."""


@contextmanager
def overheard(server: Server) -> Iterator[Heard]:
    """Of the connections that are made in the block. It is filled in when that has ended."""
    local, settings = as_local(server, "reading the log"), dict(_LOGGING)
    theirs = server.setting("session_preload_libraries")
    if local.launch.build.has_module("auto_explain"):
        libraries = ",".join(filter(None, [theirs, "auto_explain"]))
        settings |= {"session_preload_libraries": libraries, **_EXPLAINING}
    heard, start = Heard(), local.log.stat().st_size
    with server.clients_under(settings):
        yield heard
    # The server reads its log for us, since that is in the database's encoding.
    part = [str(local.log), start, local.log.stat().st_size - start]
    sessions = set()
    for found in _MESSAGE.finditer(server.sql("SELECT pg_read_file(%s, %s, %s)", part)[0][0]):
        text = found["text"].replace("\n\t", "\n")
        if found["how"]:
            sessions.add(found["pid"])
            heard.statements.append(text)
            heard.plain &= found["how"] == "statement" and len(sessions) == 1
        elif tops := [top.start() for top in _TOP_NODE.finditer(text)]:
            statement = text[: tops[-1]].partition("\nQuery Parameters: ")[0]
            plan = text[tops[-1] :]
            pages = re.findall(r"(?:hit|read)=(\d+)", " ".join(_BUFFERS.findall(plan)))
            heard.plans.append(Explained(statement, _ESTIMATES.sub("", plan), sum(map(int, pages))))
    server.await_clients()
