"""The folder of --pgaio-logs. A fault in it costs no gate its verdict."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..system.process import Say


class Logs:
    def __init__(self, folder: Path | None, say: Say) -> None:
        self._folder = folder
        self._say = say
        self._warned = False

    def move_server_log(self, gate: str, written: Path) -> None:
        if self._folder and written.exists():
            with self._warning_once():
                self._folder.mkdir(parents=True, exist_ok=True)
                with (self._folder / f"{file_stem(gate)}.log").open("ab") as file:
                    file.write(written.read_bytes())
        written.unlink(missing_ok=True)

    def keep_callgrind_files(self, gate: str, side: str, files: Mapping[str, str]) -> None:
        """KCachegrind looks for names that begin with `callgrind.out`."""
        if not self._folder:
            return
        folder = self._folder / f"{file_stem(gate)}.callgrind" / file_stem(side)
        shutil.rmtree(folder, ignore_errors=True)
        with self._warning_once():
            folder.mkdir(parents=True)
            for name, text in files.items():
                (folder / f"callgrind.out.{name}").write_text(text, encoding="utf-8")

    @contextmanager
    def _warning_once(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._warned:
                self._warned = True
                self._say(f"warning: not all logs are kept in {self._folder}: {error.strerror}")


def file_stem(gate: str) -> str:
    return re.sub(r"[^\w.-]+", "-", gate).strip("-.")
