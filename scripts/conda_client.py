"""Installs conda-forge packages into a folder. Runs in the environment that holds py-rattler."""

from __future__ import annotations

import argparse
import asyncio
import os
import sys
import urllib.error
import urllib.request
from pathlib import Path

import rattler

PATIENCE_S = 10


def conda_forge() -> rattler.Channel:
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    return rattler.Channel("conda-forge", rattler.ChannelConfig(mirror) if mirror else None)


def check_reachable(channel: rattler.Channel) -> None:
    """Fails within seconds behind a firewall that drops packets, where rattler takes minutes."""
    index = urllib.request.Request(f"{channel.base_url}noarch/repodata.json", method="HEAD")
    try:
        urllib.request.urlopen(index, timeout=PATIENCE_S).close()
    except urllib.error.HTTPError:
        return  # Someone answers; rattler will say whether the answer is of use.


async def install(prefix: Path, cache: Path, specs: list[str], only: str | None) -> None:
    channel = conda_forge()
    check_reachable(channel)
    print("Choosing versions", flush=True)
    records = await rattler.solve(
        [channel],
        [rattler.MatchSpec(spec) for spec in specs],
        gateway=rattler.Gateway(cache_dir=cache / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    records = [record for record in records if only in (None, record.name.normalized)]
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Installing {len(records)} packages, {megabytes:.0f} MB", flush=True)
    await rattler.install(records, prefix, cache_dir=cache / "packages")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--only", help="install this package without what it depends on")
    parser.add_argument("specs", nargs="+")
    options = parser.parse_args()
    try:
        asyncio.run(install(options.prefix, options.cache, options.specs, options.only))
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # rattler's exceptions share no narrower base
        print(f"conda-forge: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    os._exit(status)  # rattler's threads may still be running, and can crash a finalizing Python
