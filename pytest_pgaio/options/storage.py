"""Storage classes: the rate limits of the volumes in the published studies."""

import re
from dataclasses import dataclass

from ..errors import PgaioError, unknown


@dataclass(frozen=True)
class Storage:
    name: str
    iops: int | None = None
    mbps: int | None = None


CLASSES = {
    storage.name: storage
    for storage in (
        Storage("gp2-spent", 120),
        Storage("gp3", 3_000, 125),
        Storage("gp3-10k", 10_000, 500),
        Storage("gp3-12k", 12_000, 500),
        Storage("io2", 16_000),
    )
}


def parse_storage(text: str) -> Storage:
    """A class by name, or custom limits such as `iops=500,mbps=20`."""
    text = re.sub(r"\s", "", text.lower())
    if "=" not in text:
        if text not in CLASSES:
            raise unknown("storage class", text, CLASSES)
        return CLASSES[text]
    limits = {}
    for part in text.split(","):
        if not (limit := re.fullmatch(r"(iops|mbps)=([1-9][0-9]{0,8})", part)):
            raise PgaioError(f"bad storage limit {part!r}; expected iops=N or mbps=N, N above 0")
        limits[limit[1]] = int(limit[2])
    return Storage(text, **limits)
