"""What the record of `pgaio search` holds beside its findings, which stand where gates do."""

from ..system.files import Model


class Search(Model):
    seed: int
    time_limit: float
    cases: int = 0
    scripts: dict[str, str] = {}
    """For psql, by the finding's name."""
