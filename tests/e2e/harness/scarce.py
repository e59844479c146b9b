"""Fails a real server's allocations one after another, through the library of tests/unit/scarce.

    memory = Memory(tmp_path)
    server = serve(model, variables=memory.variables)
    with memory.failing(skip=3):
        ...

Those are the calls of malloc, calloc, realloc, aligned_alloc, posix_memalign, strdup, mmap, mremap
and pthread_create by the program, libtritonserver and the backends; by jansson, protobuf-c,
nghttp2, libuv, zlib, libjpeg and libpng; and by the C library for any of these, as in scandir.
A wk_pool recycles nothing, so each block from one is an allocation. Those of an engine, of a
Python worker, of OpenSSL and of the dynamic loader never fail.
"""

import contextlib
import ctypes
import mmap
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from . import environment

STACK_DEPTH = 16
LEDGER_SLOTS = 1 << 16
ENTRY = np.dtype([(name, np.uint64) for name in ("hidden", "size", "caller", "trial")])
COUNTS = "is_armed trial skip depth persists count failures failed_at"


class Board(ctypes.Structure):
    """As in scarce.h, up to the ledger."""

    _fields_ = (
        *((name, ctypes.c_uint64) for name in COUNTS.split()),
        ("failed_stack", ctypes.c_uint64 * STACK_DEPTH),
        ("live", ctypes.c_uint64),
    )


class Memory:
    def __init__(self, folder):
        if "thread" in environment.SANITIZE:
            pytest.skip("the preloaded allocator is for the plain build and for ASan's")
        path = folder / "board"
        with path.open("w+b") as file:
            file.truncate(ctypes.sizeof(Board) + LEDGER_SLOTS * ENTRY.itemsize)
            shared = mmap.mmap(file.fileno(), 0)
        self.board = Board.from_buffer(shared)
        self._ledger = np.frombuffer(shared, ENTRY, offset=ctypes.sizeof(Board))
        self._stacks = {}  # by trial
        self._maps = []
        # LD_PRELOAD cannot hold a path with a space.
        search = [str(environment.BUILD / "test-preload"), os.environ.get("LD_LIBRARY_PATH")]
        asan = ["verify_asan_link_order=0", os.environ.get("ASAN_OPTIONS")]
        self.variables = {
            "WHELK_TEST_SCARCE": path,
            "LD_PRELOAD": "libscarce.so",
            "LD_LIBRARY_PATH": ":".join(filter(None, search)),
            "ASAN_OPTIONS": ":".join(filter(None, asan)),
        }

    @contextlib.contextmanager
    def failing(self, skip, persists=False, depth=0):
        """One trial; scarce.h explains the arguments. The board then says what has failed."""
        board = self.board
        board.count = board.failures = 0
        board.skip, board.persists, board.depth = skip, persists, depth
        board.trial = len(self._stacks) + 1
        board.is_armed = True
        try:
            yield
        finally:
            board.is_armed = False
            self._stacks[board.trial] = list(board.failed_stack) if board.failures else []

    def blocks(self):
        """The live blocks that are younger than the first trial."""
        return self._ledger[self._ledger["trial"] != 0]

    def stop_labelling(self):
        self.board.trial = 0

    # For the message of a test that fails

    def read_maps(self, server):
        lines = Path(f"/proc/{server.process.pid}/maps").read_text().splitlines()
        rows = [line.split(maxsplit=5) for line in lines if "/" in line]
        self._maps = [(*(int(end, 16) for end in row[0].split("-")), row[5]) for row in rows]

    def _place(self, address):
        path = next((path for start, end, path in self._maps if start <= address < end), None)
        if not path:
            return hex(address)
        offset = hex(address - 1 - min(start for start, _, other in self._maps if other == path))
        if not shutil.which("addr2line"):
            return f"{path}+{offset}"
        command = ["addr2line", "--functions", "--inlines", "--pretty-print", "-se", path, offset]
        return " ".join(subprocess.check_output(command, text=True).split())

    def describe_trial(self, trial):
        return "".join(f"\n    {self._place(at)}" for at in self._stacks[trial] if at)

    def describe(self, blocks):
        trials = Counter(blocks["trial"].tolist())
        return "\n".join(
            f"trial {trial} left {count} blocks, such as {block['size']} bytes from "
            f"{self._place(int(block['caller']))}. It failed:{self.describe_trial(trial)}"
            for trial, count in sorted(trials.items())[:6]
            for block in blocks[blocks["trial"] == trial][:1]
        )
