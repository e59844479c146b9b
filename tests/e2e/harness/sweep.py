"""Runs a request again and again, failing the next of its allocations each time; see scarce.py."""

import contextlib
import itertools
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from . import wire
from .errands import Refused
from .waiting import wait_until

# An allocation that is made only once shifts the numbers of all that follow it.
LARGEST_SHIFT = 8


@dataclass
class Case:
    run: Callable  # while allocations fail
    expected: object = None  # by default, what it gives when none does
    prepare: Callable = lambda server: None
    observe: Callable = lambda server, answer: answer  # after a success, when they work again
    after_error: Callable = lambda server: None


class Sweeper:
    def __init__(self, server, memory):
        self.server, self.memory = server, memory

    def _is_idle(self):
        tasks = f"/proc/{self.server.process.pid}/task"
        for task in os.listdir(tasks):
            try:
                with open(f"{tasks}/{task}/stat", "rb", buffering=0) as stat:
                    state = stat.read(128).rpartition(b")")[2][1:2]
            except (FileNotFoundError, ProcessLookupError):
                return False
            if state not in (b"S", b"Z"):
                return False
        return True

    def settle(self):
        """Waits until every thread sleeps, so that a trial takes in what follows the reply."""
        wait_until(self._is_idle, "the server to be idle")

    def usage(self):
        usage = self.server.usage()
        return Counter(
            files=usage["files"], threads=usage["threads"], blocks=self.memory.board.live
        )

    def undisturbed(self, case):
        case.prepare(self.server)
        answer = case.observe(self.server, case.run(self.server))
        assert case.expected in (None, answer)
        return answer

    def trial(self, case, **options):
        """Returns how it ended, and the answer or the error."""
        case.prepare(self.server)
        self.settle()
        with self.memory.failing(**options):
            try:
                outcome, answer = "answer", case.run(self.server)
            except Refused as error:
                outcome, answer = "blame" if error.blames_caller else "error", error
            except ConnectionError as error:
                outcome, answer = "closed", error
            self.settle()
        assert self.server.process.poll() is None, f"the server ended: {answer}"
        if outcome == "answer":
            return outcome, case.observe(self.server, answer)
        assert self.memory.board.failures, f"with all the memory that it asked for: {answer}"
        case.after_error(self.server)
        return outcome, answer

    def sweep(self, case, persists, depth=0, tries_again=True):
        """Counts the outcomes. With a depth, a chain of that many callers is failed only once."""
        board, where = self.memory.board, self.memory.describe_trial
        outcomes, answers, blames, skip = Counter(), [], {}, 0
        try:
            while True:
                outcome, answer = self.trial(case, skip=skip, persists=persists, depth=depth)
                if not board.failures:
                    break
                outcomes[outcome] += 1
                if outcome == "answer":
                    answers.append((board.trial, answer))
                elif outcome == "blame":
                    blames.setdefault(str(answer), board.trial)
                if tries_again:
                    answers.append((board.trial, self.undisturbed(case)))
                skip = max(board.failed_at - LARGEST_SHIFT, 0) if depth else skip + 1
        except Exception as error:
            raise AssertionError(f"after a failure in:{where(board.trial)}") from error
        assert not blames, "\n".join(
            f"{text}, from:{where(trial)}" for text, trial in blames.items()
        )
        assert case.expected in (None, answer)
        for trial, found in answers:
            assert found == answer, f"after a failure in:{where(trial)}"
        return outcomes

    def check(self, case, persists, depth=0):
        """A sweep that must leave nothing behind. Spare mappings go only after a while."""
        self.undisturbed(case)
        self.settle()
        before, last_trial = self.usage(), self.memory.board.trial
        outcomes = self.sweep(case, persists, depth)
        try:
            wait_until(lambda: not self.usage() - before, f"the usage to be {before} again")
        except AssertionError as error:
            blocks = self.memory.blocks()
            left = self.memory.describe(blocks[blocks["trial"] > last_trial])
            raise AssertionError(f"it is {self.usage()}: {left}") from error
        return outcomes

    def fill_with_connections(self, count):
        """Each is tried until it is accepted and stays, so that the loops' tables have to grow."""
        with contextlib.ExitStack() as opened:
            for _ in range(count):
                for skip in itertools.count():
                    with self.memory.failing(skip, persists=True):
                        connection = opened.enter_context(wire.Connection(self.server.http_port))
                        self.settle()
                    if not self.memory.board.failures:
                        break
                assert connection.request("GET", "/v2").status == 200
