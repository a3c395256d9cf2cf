"""What a reader should know about a measured gate. None of it changes the verdict."""

from collections.abc import Iterator, Mapping

from ..server.managed import Managed
from . import wording
from .record import GateRecord


def stalls(gate: GateRecord) -> Iterator[str]:
    for check in gate.checks:
        if check.outcome == "pass" and check.against and check.bound:
            ours, theirs = (
                sum(sample.cost for sample in gate.sides[role].samples[: check.ratio.pairs])
                for role in ("subject", check.against)
            )
            if ours / theirs > check.bound:
                yield (
                    f"the typical pair passed, but total time is {ours / theirs:.2f}x "
                    f"{wording.other_side(gate, check)}, over {check.bound:.2f}x: "
                    "it had rare stalls"
                )


def round_trips(gate: GateRecord, trips: int, servers: Mapping[str, Managed]) -> Iterator[str]:
    for side in gate.sides.values():
        if (managed := servers.get(side.setup)) and side.cost:
            latency = side.medians("metrics").get("latency mean, ms", side.cost * 1e3) / 1e3
            if (share := trips * managed.round_trip / latency) > 0.33:
                yield (
                    f"round trips of {wording.seconds(managed.round_trip)} to {side.label} are "
                    f"{min(share, 1):.0%} of the latency and swamp it; run closer to the server"
                )


def differing_settings(gate: GateRecord) -> Iterator[str]:
    if "reference" in gate.sides:
        ours, theirs = (gate.sides[role].settings for role in ("subject", "reference"))
        if differing := [name for name in ours if theirs.get(name, ours[name]) != ours[name]]:
            changes = (f"{name} {theirs[name]} -> {ours[name]}" for name in differing)
            yield f"the builds differ in settings: {', '.join(changes)}"
