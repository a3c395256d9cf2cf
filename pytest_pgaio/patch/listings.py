"""A program's functions as objdump lists them, with the addresses taken out of the text."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .programs import Program, Symbol

X86, ARM = "EM_X86_64", "EM_AARCH64"
MARK = "\0"
"""Stands in the text for each reference."""

_OWN_ADDRESS = re.compile(r"\n +[0-9a-f]+:\t")
_HEADING = re.compile(r"([0-9a-f]+) <.*>:")
_BRANCH = {X86: re.compile(r" [0-9a-f]+ <"), ARM: re.compile(r"[ \t][0-9a-f]+ <")}
_RELATIVE = r"0x\w+\(%rip\)([^#\n]*)# (\w+) .*"
_X86_REFERENCE = {
    False: re.compile(f"{_RELATIVE}()"),
    True: re.compile(rf"{_RELATIVE}|0x(\w{{6,7}})\b"),
}
# An address is a page, and an offset in the next instruction that names the page's register.
_ARM_REFERENCE = re.compile(
    r"adrp?\t(x\d+), (\w+) <.*(?=(?:(?:\n(?!b\t|br\t|ret|.*\b\1\b).*){0,20}\n"
    r"(?:add\t\w+, \1, #(\w+)|(?:ld|st)\w+\t\w+, \[\1(?:, #(\d+))?(\]))(?!.))?)"
)


class Reference(NamedTuple):
    address: int
    certain: bool
    """If not, it may be a mere number on x86-64, and is only a page on aarch64."""


class Listing(NamedTuple):
    symbol: Symbol
    text: str
    references: list[Reference]


def listings(program: Program, functions: Sequence[Symbol]) -> list[Listing]:
    """objdump passes over zeros, which is far quicker than to run it for each function."""
    if not functions:
        return []
    with tempfile.NamedTemporaryFile(prefix="pgaio-code-") as copy:
        copy.write(program.with_only(functions))
        copy.flush()
        text = program.ask("objdump", "-d", "-j", ".text", "--no-show-raw-insn", copy.name)
    by_address = {symbol.address: symbol for symbol in functions}
    return list(_listings(program, _OWN_ADDRESS.sub("\n", text), by_address))


def _listings(program: Program, text: str, symbols: dict[int, Symbol]) -> Iterator[Listing]:
    branch = _BRANCH[program.machine]
    for part in text.rstrip().split("\n\n"):
        heading = _HEADING.match(part)
        if heading and (symbol := symbols.get(int(heading[1], 16))):
            body = part[heading.end() :]
            body, references = _arm(body) if program.machine == ARM else _x86(body, program)
            yield Listing(symbol, branch.sub(" <", body), references)


def _x86(body: str, program: Program) -> tuple[str, list[Reference]]:
    references = []

    def taken_out(found: re.Match[str]) -> str:
        references.append(Reference(int(found[2] or found[3], 16), bool(found[2])))
        return MARK + (found[1] or "")

    return _X86_REFERENCE[program.is_fixed].sub(taken_out, body), references


def _arm(body: str) -> tuple[str, list[Reference]]:
    references = []

    def taken_out(found: re.Match[str]) -> str:
        offset = int(found[3] or found[4] or "0", 0)
        references.append(Reference(int(found[2], 16) + offset, bool(found[3] or found[5])))
        return f"adrp\t{found[1]}, {MARK}"

    return _ARM_REFERENCE.sub(taken_out, body), references
