"""Programs from conda-forge, installed into the cache without conda."""

import asyncio
import os
import re
import shutil
from pathlib import Path

from ..record.build import BuildInfo
from ..system.cache import Cache
from ..system.errors import PgaioError
from .build import Build, compiler_options, digest_of, load, pg_config, seal

RELEASES = {"17": "17.10", "18": "18.6"}
TOOLS = {"fio": "3.41", "actionlint": "1.7.12", "libfuse3": "3.18.2", "valgrind": "3.27.1"}
TOOLS |= {"gcc": "14"}
TOOLS |= {"binutils": "2.46.1"}
DEADLINE = 600


def provision(cache: Cache, release: str = "18") -> Build:
    """PostgreSQL by release, such as `18` (the pinned minor version) or `18.4`."""
    version = RELEASES.get(release, release)
    name = f"conda-forge-{version}"

    def make(entry: Path) -> None:
        hashes = _install(cache, f"postgresql {version}.*", entry)
        # The prefix is patched into the programs, so only the packages hash alike everywhere.
        digest = digest_of([hashes["postgresql"], hashes["libpq"]])
        # The server cannot be asked yet: it runs only from its final place.
        paths = pg_config(entry / "bin")
        info = BuildInfo(
            digest=digest,
            version=paths["VERSION"].split()[1],
            origin="conda-forge",
            options=compiler_options(paths) + (["liburing"] if "liburing" in hashes else []),
        )
        seal(entry, entry / "bin", info)

    return load(cache.get("builds", name, make))


def tool(cache: Cache, name: str, within: str = "") -> Path:
    """A program from PATH, or else from the package of its name, or `within`, on conda-forge."""
    if found := shutil.which(name):
        return Path(found)
    return package(cache, within or name) / "bin" / name


def package(cache: Cache, name: str) -> Path:
    """The folder into which one of `TOOLS` is installed."""

    def make(entry: Path) -> None:
        _install(cache, f"{name} {TOOLS[name]}.*", entry)

    return cache.get("tools", f"{name}-{TOOLS[name]}", make)


def _install(cache: Cache, spec: str, entry: Path) -> dict[str, str]:
    """Returns the hash of each installed package."""
    import rattler

    downloads = entry / ".downloads"
    channel = os.environ.get("PGAIO_CONDA_CHANNEL", "conda-forge")

    async def work() -> dict[str, str]:
        records = await rattler.solve(
            [channel],
            [spec],
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        cache.say(f"downloading {len(records)} packages, {megabytes:.0f} MB")
        await rattler.install(
            records,
            entry,
            cache_dir=downloads / "packages",
            alternative_target_prefix=entry.with_name(entry.name.removesuffix(".partial")),
            execute_link_scripts=False,
            show_progress=False,
        )
        return {record.name.normalized: (record.sha256 or b"").hex() for record in records}

    async def with_progress() -> dict[str, str]:
        task = asyncio.ensure_future(work())
        for waited in range(10, DEADLINE, 10):
            if (await asyncio.wait([task], timeout=10))[0]:
                return task.result()
            cache.say(f"still fetching {spec} after {waited} s")
        raise TimeoutError(f"not finished within {DEADLINE} s")

    cache.say(f"fetching {spec} from conda-forge into {cache.root}")
    try:
        hashes = asyncio.run(with_progress())
    except Exception as error:  # rattler's exceptions have no common base.
        cause = re.sub(r"//[^/@\s]*@", "//", " ".join(str(error).split()))[:400]
        raise PgaioError(
            f"cannot fetch {spec} from conda-forge: {cause}. Check the network, set "
            "PGAIO_CONDA_CHANNEL to a mirror, or use an installed program (--pgaio-bindir, PATH)"
        ) from None
    shutil.rmtree(downloads)
    return hashes
