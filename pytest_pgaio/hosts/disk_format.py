"""Telling whether two builds can run on the same files.

Patches change formats and leave the version numbers to the committer. So we compare what the builds
write: if the same steps give the same bytes, each can read the other's.
"""

from pathlib import Path

from ..builds.build import Build, digest_of
from ..system.process import Owner, run

SPECIMENS = (
    "CREATE TABLE s (i serial, t text, p point, j jsonb, n numeric, a int[], v tsvector)",
    "ALTER TABLE s ALTER t SET STORAGE EXTERNAL",
    "INSERT INTO s SELECT i, repeat('x', i * 500), point(i, i), jsonb_build_object('k', i),"
    " i / 7.0, ARRAY[i], 'a:1 b:2' FROM generate_series(1, 20) i",
    "CREATE INDEX ON s USING btree (n)",
    "CREATE INDEX ON s USING hash (t)",
    "CREATE INDEX ON s USING gist (p)",
    "CREATE INDEX ON s USING spgist (p)",
    "CREATE INDEX ON s USING gin (j)",
    "CREATE INDEX ON s USING brin (i)",
    "VACUUM (FREEZE) s",
)
_VARYING = ("Database system identifier", "pg_control last modified", "Time of", "Mock")


def fingerprint(build: Build, data: Path, owner: Owner | None) -> str:
    """`data` is fresh from initdb, and is spoiled by this."""
    alone: list[str | Path] = [build.bindir / "postgres", "--single", "-F", "-D", data, "postgres"]
    run(alone, env=build.env, cwd=data, owner=owner, stdin="\n".join(SPECIMENS) + "\n")
    return digest(build, data)


def digest(build: Build, data: Path) -> str:
    control = run([build.bindir / "pg_controldata", data], env=build.env)
    # The control file ends in its checksum, so its length shows a change of its layout.
    length = -(-len((data / "global" / "pg_control").read_bytes().rstrip(b"\0")) // 4)
    segment = min((data / "pg_wal").glob("0*"))
    with segment.open("rb") as file:
        page_header = file.read(24).hex()
    share = Path(build.paths["SHAREDIR"])
    return digest_of(
        [
            *(line for line in control.splitlines() if not line.startswith(_VARYING)),
            str(length),
            page_header,
            *sorted(str(path.relative_to(data)) for path in data.glob("*")),
            *sorted(data.glob("global/[0-9]*")),
            *sorted(data.glob("base/5/[0-9]*")),
            *sorted(data.glob("pg_xact/*")),
            *sorted(share.glob("extension/*.*")),
            *sorted(share.glob("tsearch_data/*.*")),
        ]
    )
