"""What the proof of a delayed disk found."""

from ..system.files import Model


class Delay(Model):
    asked: float
    """Seconds."""
    added: float
    """How many seconds longer a direct read of 8 kB takes than on the disk below."""
    reads_at_depth_1: float
    reads_at_depth_16: float
    """Such reads a second."""
    read_ahead_kb: int

    def __str__(self) -> str:
        return (
            f"reads take {self.added * 1e3:.2f} ms longer; {self.reads_at_depth_1:,.0f} a second "
            f"at depth 1 and {self.reads_at_depth_16:,.0f} at depth 16; "
            f"read-ahead {self.read_ahead_kb} kB"
        )
