"""Data that needs PostgreSQL's contrib modules."""

from dataclasses import dataclass

from ..servers.base import Server
from .base import Dataset


@dataclass(frozen=True)
class ContribDataset(Dataset):
    """On a build that lacks one of the extensions, its gates are skipped with that cause."""

    extensions: tuple[str, ...] = ()

    def create(self, server: Server) -> None:
        for extension in self.extensions:
            server.add_extension(extension)
        super().create(server)
