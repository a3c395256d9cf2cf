"""Reading patches as they are saved from mail: files, mailboxes, attachments and archives."""

import bz2
import email
import email.policy
import glob
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import IO, Any

import webencodings

from ..system.errors import PgaioError
from ..system.files import MB

LIMIT_MB = 64
MOST_NESTED = 4
_PATCH_NAME = re.compile(r"[^.].*\.(patch|diff|mbox|eml|tar|tgz|zip)(\.(gz|bz2|xz|txt))?", re.I)
_COMPRESSED: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
_NEXT_MAIL = re.compile(r"^(?=From \S+ .*\d\d:\d\d.*\n[\w-]+:)", re.MULTILINE)
_BOUNDARY = re.compile(r'boundary="?([^";\n]+)', re.IGNORECASE)
_HUNK = re.compile(r"^(diff --git |@@ -\d|\*{15}$)", re.MULTILINE)
_BASE = re.compile(r"^base-commit: ([0-9a-f]{7,64})\s*$", re.MULTILINE)
_TAGS = re.compile(r"^(\s*\[[^]]*\])*\s*")


@dataclass(frozen=True)
class PatchFile:
    name: str
    subject: str
    diff: str
    made_from: str = ""
    """The commit that git format-patch wrote it from."""
    base: str = ""
    """The commit in its `base-commit:` line."""
    number: int = 0
    """As in `[PATCH 2/5]`."""

    @property
    def title(self) -> str:
        return self.subject or self.name

    def __str__(self) -> str:
        return f"{self.name} ({self.subject})" if self.subject else self.name


def read_patches(paths: Sequence[Path]) -> list[PatchFile]:
    """Cover letters and replies are left out. The first patch gets the base that any names."""
    mails = []
    for file in patch_paths(paths):
        found = list(_unpacked(file.name, _read(file), 0))
        if not any(mail.diff or mail.subject for mail in found):
            raise PgaioError(f"{file} holds no diff; expected a patch or a mailbox")
        # Mail arrives in any order.
        numbers = [mail.number for mail in found if mail.diff]
        if all(numbers) and len(set(numbers)) == len(numbers):
            found.sort(key=lambda mail: mail.number)
        mails += found
    if not (patches := [mail for mail in mails if mail.diff]):
        raise PgaioError(f"there is no patch in {', '.join(map(str, paths))}")
    base = next((mail.base for mail in mails if mail.base), "")
    return [replace(patches[0], base=base), *patches[1:]]


def patch_paths(paths: Sequence[Path]) -> list[Path]:
    """Folders and patterns stand for their files. No shell expands `--option=v3-*.patch`."""
    files = []
    for path in paths:
        if path.is_dir():
            files += sorted(file for file in path.iterdir() if _PATCH_NAME.fullmatch(file.name))
        elif path.exists():
            files.append(path)
        else:
            folder = Path(glob.escape(str(path.parent))) if path.parent.exists() else path.parent
            files += sorted(map(Path, glob.glob(str(folder / path.name)))) or [path]
    return files


def _read(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            data = _within_limit(file.name, stream)
    except OSError as error:
        raise PgaioError(f"cannot read {file}: {error.strerror}") from None
    if not data.strip():
        raise PgaioError(f"{file} is empty; expected a patch")
    return data


def _within_limit(name: str, stream: IO[bytes] | None) -> bytes:
    data = stream.read(LIMIT_MB * MB + 1) if stream else b""
    if len(data) > LIMIT_MB * MB:
        raise PgaioError(f"{name} is larger than the limit of {LIMIT_MB} MB")
    return data


def _unpacked(name: str, data: bytes, depth: int) -> Iterator[PatchFile]:
    """Formats go by content, since browsers decompress a download and keep its name."""
    if depth > MOST_NESTED:
        raise PgaioError(f"{name} is packed more than {MOST_NESTED} times over; unpack it")
    try:
        members = _members(name, data)
    except _DAMAGE as error:
        raise PgaioError(f"{name} cannot be unpacked: {error}") from None
    for member, content in members or ():
        yield from _unpacked(member, content, depth + 1)
    if members is None:
        # PostgreSQL has files in other encodings, and with CRs, whose bytes a diff must keep.
        text = webencodings.decode(data, "utf-8", errors="surrogateescape")[0]
        for mail in _mails(_with_unix_lines(text).lstrip()):
            yield from _in_mail(name, mail, depth)


def _mails(text: str) -> Iterator[str]:
    """An attached patch starts as a mail does, and a mailbox may or may not have put > before."""
    mail = ""
    for piece in _NEXT_MAIL.split(text.removeprefix(">")):
        mail += piece
        boundary = _BOUNDARY.search(mail.partition("\n\n")[0])
        if mail and not (boundary and f"--{boundary[1]}--" not in mail):
            yield mail
            mail = ""
    if mail:
        yield mail


def _members(name: str, data: bytes) -> list[tuple[str, bytes]] | None:
    """None for what is not packed."""

    def patches(names: list[str]) -> list[str]:
        return sorted(path for path in names if _PATCH_NAME.fullmatch(PurePath(path).name))

    for magic, opener in _COMPRESSED.items():
        if data.startswith(magic):
            return [(name, _within_limit(name, opener(io.BytesIO(data))))]
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            return [(n, _within_limit(n, zipped.open(n))) for n in patches(zipped.namelist())]
    if data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            files = [member.name for member in tar if member.isfile()]
            return [(n, _within_limit(n, tar.extractfile(n))) for n in patches(files)]
    return None


def _in_mail(name: str, text: str, depth: int) -> Iterator[PatchFile]:
    """A plain diff is a mail without a header."""
    data = text.encode(errors="surrogateescape")
    mail = email.message_from_bytes(data, policy=email.policy.default)
    subject = " ".join(str(mail.get("subject", "")).split())
    made_from = re.match(r"From ([0-9a-f]{40,64}) ", text)
    number = re.match(r"\[[^]]*?(\d{1,4})/\d+\]", subject)
    own = PatchFile(
        name,
        _TAGS.sub("", subject),
        diff="",
        made_from=made_from[1] if made_from else "",
        number=int(number[1]) if number else 0,
    )
    bodies, attached = [], []
    for part in mail.walk():
        content = part.get_payload(decode=True)
        if not isinstance(content, bytes):
            continue
        if filename := part.get_filename():
            attached.append((filename, content))
        elif part.get_content_type() != "text/html":
            bodies.append(_with_unix_lines(content.decode(errors="surrogateescape")))
    found = [
        patch if patch.subject else replace(own, name=file, diff=patch.diff, base=patch.base)
        for file, content in sorted(attached)
        for patch in _unpacked(file, content, depth + 1)
    ]
    body = "\n".join(bodies) if subject else text
    base = _BASE.search(body)
    # A diff in the text of a mail that has patches attached is only being talked about.
    is_patch = _HUNK.search(body) and not any(patch.diff for patch in found)
    yield replace(own, diff=f"{body}\n" if is_patch else "", base=base[1] if base else "")
    yield from found


def _with_unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n") if text.partition("\n")[0].endswith("\r") else text
