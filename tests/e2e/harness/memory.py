"""What a server's process holds and has done, by the kernel's counts, and a cap on its memory."""

import re
from pathlib import Path

import pytest

from . import environment

CAP_BYTES = 2_000_000_000
# RLIMIT_DATA counts all private memory that can be written, which is what the server can fill.
# RLIMIT_AS would also count the 64 MiB that glibc reserves, and never touches, for each thread.
# A sanitizer's shadow memory fits under neither.
CAPPED = (
    () if environment.SANITIZE else ("sh", "-c", f'ulimit -d {CAP_BYTES // 1024}; exec "$@"', "-")
)

plain_build = pytest.mark.skipif(
    bool(environment.SANITIZE), reason="a sanitizer has an allocator and memory of its own"
)


def size(server, field="VmRSS"):
    """In bytes."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", status)[1])


def faults(server):
    stat = Path(f"/proc/{server.process.pid}/stat").read_text()
    return int(stat.rsplit(")", 1)[1].split()[7])


def switches(server):
    """How often each of its event loops has left the CPU."""
    tasks = sorted(Path(f"/proc/{server.process.pid}/task").iterdir())
    texts = [(task / "status").read_text() for task in tasks]
    return [re.findall(r"ctxt_switches:\s+(\d+)", text) for text in texts if "whelk-loop" in text]
