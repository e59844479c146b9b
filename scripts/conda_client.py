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


def _old_linux(glibc: str) -> list[rattler.GenericVirtualPackage]:
    facts = {"__unix": "0", "__linux": "4.18", "__glibc": glibc}
    return [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in facts.items()
    ]


async def install(options: argparse.Namespace) -> None:
    channel = conda_forge()
    check_reachable(channel)
    print("Choosing versions", flush=True)
    gateway = rattler.Gateway(cache_dir=options.cache / "index", show_progress=True)
    specs = [rattler.MatchSpec(spec) for spec in options.specs]
    platform = rattler.Platform(options.platform) if options.platform else None
    if platform:
        found = [await gateway.query([channel], [platform], [spec], False) for spec in specs]
        specs = [spec for spec, records in zip(specs, found) if any(records)]
    records = await rattler.solve(
        [channel],
        specs,
        gateway=gateway,
        platforms=[platform, "noarch"] if platform else None,
        virtual_packages=_old_linux(options.glibc) if platform else rattler.VirtualPackage.detect(),
    )
    records = [record for record in records if options.only in (None, record.name.normalized)]
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Installing {len(records)} packages, {megabytes:.0f} MB", flush=True)
    cache = options.cache / "packages"
    await rattler.install(records, options.prefix, cache_dir=cache, platform=platform)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--only", help="install this package without what it depends on")
    parser.add_argument("--platform", help="install for this one, and leave out what it lacks")
    parser.add_argument("--glibc", help="the version that the other platform has")
    parser.add_argument("specs", nargs="+")
    options = parser.parse_args()
    try:
        asyncio.run(install(options))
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
