"""A process beside each counted server, for the work that would queue on our interpreter's lock."""

import pickle
import subprocess
import sys
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ...system.errors import PgaioError
from .reader import CallGraph, mend, read_graph
from .turns import taking_turns


class Work:
    """What the process can be asked to do."""

    def __init__(self) -> None:
        self._turns = ExitStack()

    def begin_turns(self, postmasters: Collection[int], aside: Collection[int]) -> None:
        self._turns.enter_context(taking_turns(postmasters, aside))

    def end_turns(self, *, abandoned: bool = False) -> None:
        """Unless they are abandoned, each process first does what it has been woken for."""
        with suppress(InterruptedError), self._turns:
            if abandoned:
                raise InterruptedError

    def read(self, texts: dict[str, str]) -> tuple[dict[str, str], CallGraph]:
        mended = {name: mend(text) for name, text in texts.items()}
        return mended, read_graph(mended.values())


class Aide:
    """It ends when it is closed, or when we die."""

    def __init__(self) -> None:
        package = Path(__file__).parents[3]
        program = f"import sys; sys.path[0] = sys.argv[1]; import {__name__} as it; it.serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-S", "-c", program, package],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def ask(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Call a method of `Work` there."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests
        assert answers
        try:
            pickle.dump((method, arguments, options), requests)
            requests.flush()
            answer = pickle.load(answers)
        except (EOFError, BrokenPipeError):
            raise PgaioError("the process that reads callgrind's files has died") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._process.communicate()


def serve() -> None:
    work = Work()
    try:
        while True:
            method, arguments, options = pickle.load(sys.stdin.buffer)
            try:
                answer = getattr(work, method)(*arguments, **options)
            except Exception as error:
                answer = error
            pickle.dump(answer, sys.stdout.buffer)
            sys.stdout.flush()
    except EOFError:
        work.end_turns(abandoned=True)
