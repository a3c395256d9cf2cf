"""Running pgbench for a throughput, and reading what it prints and logs."""

import math
import re
import statistics
import tempfile
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from ..record.measures import Metric
from ..servers.base import Server
from ..system.errors import PgaioError, tail
from .base import Sample

NUMBER = r"\d+(?:[.,]\d+)?"
BUILTINS = ("tpcb-like", "simple-update", "select-only")


def connections(clients: int) -> dict[str, str]:
    return {"max_connections": str(max(12, clients + 4))}


def interval_of(seconds: int) -> int:
    """The length of one interval in a series: the studies' 10 s, or 1 s in a short run."""
    return 10 if seconds >= 100 else 1


def benchmark(
    server: Server,
    *options: str,
    clients: int,
    seconds: int = 0,
    transactions: int = 0,
    scripts: Sequence[str] = (),
    weights: Sequence[int] = (),
    rate: float = 0,
) -> Sample:
    """Run for `seconds`, or if that is 0 for `transactions` in all.

    A script is its text, or one of BUILTINS. The cost is 1 / tps, or at a `rate` the mean latency.
    """
    length = f"--time={seconds}" if seconds else f"--transactions={-(-transactions // clients)}"
    with tempfile.TemporaryDirectory(dir=server.workspace.path) as name:
        folder = Path(name)
        for number, script in enumerate(scripts):
            # pgbench reads past the end of a last line that has no newline.
            (folder / f"{number}.sql").write_text(f"{script}\n", encoding="utf-8")
        server.workspace.give(folder)
        # Relative to the client's folder, because pgbench gives "@" in a path a meaning.
        files = [
            f"--builtin={script}@{weight}"
            if script in BUILTINS
            else f"--file={folder.name}/{number}.sql@{weight}"
            for number, (script, weight) in enumerate(zip_longest(scripts, weights, fillvalue=1))
        ]
        output = server.pgbench(
            *("--no-vacuum", "--random-seed=18", "--report-per-command", length),
            *(f"--client={clients}", f"--jobs={clients}", "--log", f"--log-prefix={folder}/log"),
            *options,
            *files,
            *([f"--rate={rate}"] if rate else []),
        )
        tps, phases = parse_summary(output)
        latencies, ends = array("d"), array("d")
        for log in folder.glob("log.*"):
            with log.open() as lines:
                for latency, end in (parse_paced_log if rate else parse_log)(lines):
                    latencies.append(latency)
                    ends.append(end)
    if not latencies:
        raise PgaioError(f"pgbench logged no transaction:\n{tail(output)}")
    start = min(end - latency / 1000 for end, latency in zip(ends, latencies, strict=True))
    interval = interval_of(seconds) if seconds else len(latencies) / tps / 5
    finished = Counter(int((end - start) / interval) for end in ends)
    ordered = sorted(latencies)
    return Sample(
        cost=max(1e-6, statistics.fmean(latencies) / 1000) if rate else 1 / tps,
        metrics={
            Metric.LATENCY_MEAN: statistics.fmean(latencies),
            Metric.LATENCY_DEVIATION: statistics.pstdev(latencies),
            Metric.LATENCY_P50: ordered[math.ceil(0.5 * len(ordered)) - 1],
            Metric.LATENCY_P99: ordered[math.ceil(0.99 * len(ordered)) - 1],
        },
        phases=phases if len(scripts) <= 1 else {},
        series=[finished[n] / interval for n in range(int(seconds // interval) or 5)],
        interval=interval,
    )


def parse_summary(output: str) -> tuple[float, dict[str, float]]:
    """Transactions a second, and the mean seconds of each statement."""
    tps = re.search(rf"^tps = ({NUMBER}) \(", output, re.MULTILINE)
    failed = re.search(r"^number of failed transactions: (\d+)", output, re.MULTILINE)
    done = re.search(r"actually processed: (\d+)(?:/(\d+))?$", output, re.MULTILINE)
    if not (tps and failed and done and number(tps[1]) > 0):
        raise PgaioError(f"pgbench did not print a throughput:\n{tail(output)}")
    if int(failed[1]) or done[2] not in (None, done[1]):
        raise PgaioError(f"pgbench had failed transactions:\n{tail(output, 30)}")
    return number(tps[1]), dict(_statements(output))


def _statements(output: str) -> Iterator[tuple[str, float]]:
    """pgbench shows each statement's first line, so those that start alike are numbered."""
    seen: Counter[str] = Counter()
    for milliseconds, line in re.findall(rf"^ +({NUMBER}) +\d+ (.+)", output, re.MULTILINE):
        text = " ".join(line.split()).strip(" ;")
        if not text.startswith("\\"):
            seen[text] += 1
            name = text if seen[text] == 1 else f"{text} #{seen[text]}"
            yield name, number(milliseconds) / 1000


def parse_log(lines: Iterable[str]) -> Iterator[tuple[float, float]]:
    """The latency in milliseconds and the end in seconds of each transaction of one client.

    pgbench does not read the clock again if an answer is there before it waits, as when the server
    takes its core, and so logs latencies as low as 0. The next transaction's start is the true end.
    """
    spans = _logged_spans(lines)
    if not (current := next(spans, None)):
        return
    start, end = current
    for next_start, next_end in spans:
        yield (next_start - start) / 1000, next_start / 1e6
        start, end = next_start, next_end
    yield (end - start) / 1000, end / 1e6


def parse_paced_log(lines: Iterable[str]) -> Iterator[tuple[float, float]]:
    """The same at a fixed rate, where a latency counts from when the transaction was due."""
    return (((end - due) / 1000, end / 1e6) for due, end in _logged_spans(lines))


def _logged_spans(lines: Iterable[str]) -> Iterator[tuple[int, int]]:
    """Each transaction's start and end, in microseconds."""
    for line in lines:
        fields = line.split()
        if len(fields) not in (6, 7) or not all(map(str.isdecimal, fields)):
            raise PgaioError(f"pgbench logged something other than a transaction: {line[:80]!r}")
        end = int(fields[4]) * 10**6 + int(fields[5])
        yield end - int(fields[2]), end


def number(text: str) -> float:
    return float(text.replace(",", "."))
