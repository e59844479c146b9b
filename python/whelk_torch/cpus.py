"""How many threads a worker can keep running. PyTorch's own choice ignores a container's quota."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Iterator

_QUOTA_FILES = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def quotas(root: Path, membership: str) -> Iterator[int]:
    """In CPUs, rounded up, of the groups that /proc/self/cgroup names and of their ancestors."""
    for line in membership.splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            texts = (_read(root / controllers / folder / name) for name in _QUOTA_FILES)
            words = " ".join(texts).split()
            if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
                yield -(-int(words[0]) // int(words[1]))


def budget() -> int:
    limits = quotas(Path("/sys/fs/cgroup"), _read(Path("/proc/self/cgroup")))
    return min([len(os.sched_getaffinity(0)), *limits])
