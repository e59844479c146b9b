"""Loads at a fixed rate, which do not wait for the server: its tail, and what overload leaves."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from bench import calls
from bench.measures import KERNEL, TRITON, WHELK, Figure, Start, Trial, whelks_exchange
from bench.models import MAX_BATCH, parameter
from bench.rig import BATCHING, TRITON_ENGINE_THREADS, TRITON_INSTANCES, Load, Rig, Server

CONNECTIONS = 64
CALIBRATIONS = 3
# A queue timeout as a share of the goal, and the largest batch that can then still be in time.
# A limit on the queue's size is no use: Triton 2.51 then stalls for half a second at a time.
TRITON_TIMEOUTS = ((1 / 2, 1), (1 / 2, 2), (1 / 4, 4))


def _latencies(load: Load) -> dict[str, float]:
    return {
        "median, us": 1e6 * load.p50_seconds,
        "p99 of the generator's lag, us": 1e6 * load.lag_p99_seconds,
    }


@dataclass(frozen=True)
class Tail:
    """The 99th percentile of latency, when every side is offered half of Triton's top rate."""

    model: str
    unit = "us"
    more_is_better = False

    def _tritons_top_rate(self, rig: Rig) -> float:
        def top(batching: bool) -> float:
            with rig.triton(self.model, batching=batching) as server:
                traffic = calls.ENCODINGS["binary"](server.ports, rig.model(self.model))
                loads = [rig.load(server, traffic, (CONNECTIONS, 1)) for _ in range(CALIBRATIONS)]
            return statistics.median(load.calls_per_second for load in loads)

        return max(top(False), top(True))

    def trials(self, rig: Rig) -> Iterator[Trial]:
        rate = max(1, round(self._tritons_top_rate(rig.briefly()) / 2))
        exchange = whelks_exchange(rig, self.model, "binary")

        def offer(server: Server, traffic: calls.Traffic) -> Figure:
            load = rig.load(server, traffic, (CONNECTIONS, 1), f"--rate={rate}")
            return Figure(1e6 * load.p99_seconds, details={"offered/s": rate, **_latencies(load)})

        def served(start: Start, batching: bool) -> Figure:
            with start(self.model, batching=batching) as server:
                return offer(server, calls.ENCODINGS["binary"](server.ports, rig.model(self.model)))

        def copied() -> Figure:
            with rig.sink(exchange.reply) as server:
                return offer(server, calls.Traffic("http", [exchange]))

        for side, start in ((WHELK, rig.whelk), (TRITON, rig.triton)):
            yield Trial(side, functools.partial(served, start, False))
            yield Trial(side, functools.partial(served, start, True), "batching")
        yield Trial(KERNEL, copied)


@dataclass(frozen=True)
class Overload:
    """Offers twice a server's capacity. The figure is its right answers within the goal each
    second, as a share of that capacity.

    A server has the model twice: as it is, and set up to refuse. The capacity is the first one's in
    a closed loop, taken just before and after each turn, since the machine's speed drifts.
    """

    model: str
    goal_ms: int
    unit = "% of capacity"
    more_is_better = True
    # A server that never refuses may fall this far behind before the generator has to wait for it.
    connections = 512
    callers_for_capacity = 8

    def _capacity(self, rig: Rig, server: Server) -> float:
        traffic = calls.ENCODINGS["binary"](server.ports, rig.model(self.model))
        # The generator polls, as it does at a fixed rate, in case that slows the other CPU.
        return rig.load(server, traffic, (self.callers_for_capacity, 1), "--awake").calls_per_second

    def _plain(self, rig: Rig, start: Start) -> str:
        """The settings that give the greater capacity."""

        def capacity(batching: bool) -> float:
            with start(self.model, batching=batching) as server:
                return statistics.median(self._capacity(rig, server) for _ in range(CALIBRATIONS))

        return BATCHING if capacity(True) > capacity(False) else ""

    def turn(
        self, rig: Rig, command: list[str], plain: str, refusing: str, max_batch: int
    ) -> Figure:
        """`plain` and `refusing` are the settings of the model's two copies."""
        model, repository = rig.model(self.model), rig.folder()
        guarded = model._replace(name=f"{model.name}_guarded", max_batch=max_batch)
        model.write_repository(repository, plain)
        guarded.write_repository(repository, refusing)
        with rig.serving(command, repository) as server:
            rig.check_engine(server)
            traffic = calls.ENCODINGS["binary"](server.ports, guarded)
            self._capacity(rig.briefly(), server)  # a cold engine would make it look small
            before = self._capacity(rig.briefly(), server)
            rate = max(1, round(2 * before))
            flags = [f"--rate={rate}", f"--goal-us={1000 * self.goal_ms}"]
            load = rig.load(server, traffic, (self.connections, 1), *flags)
            capacity = (before + self._capacity(rig.briefly(), server)) / 2
        details = {
            "capacity/s": capacity,
            "offered/s": rate,
            "in time/s": load.timely_per_second,
            "late/s": load.calls_per_second - load.timely_per_second,
            "refused/s": load.refused_per_second,
            "p99 of answers, ms": 1e3 * load.p99_seconds,
        }
        return Figure(100 * load.timely_per_second / capacity, details=details)

    def trials(self, rig: Rig) -> Iterator[Trial]:
        turn = functools.partial(self.turn, rig)
        goal = parameter("whelk.latency_goal_ms", self.goal_ms)
        command, plain = rig.whelk_command(with_python=False), self._plain(rig.briefly(), rig.whelk)
        yield Trial(
            WHELK, functools.partial(turn, command, plain, f"{BATCHING}\n{goal}", MAX_BATCH)
        )

        tuned = TRITON_INSTANCES + TRITON_ENGINE_THREADS
        command, plain = (
            rig.triton_command(with_python=False),
            self._plain(rig.briefly(), rig.triton),
        )
        for share, max_batch in TRITON_TIMEOUTS:
            timeout_ms = share * self.goal_ms
            policy = (
                f"default_queue_policy {{ default_timeout_microseconds: {1000 * timeout_ms:.0f} }}"
            )
            refusing = f"{tuned}dynamic_batching {{ {policy} }}"
            run = functools.partial(turn, command, tuned + plain, refusing, max_batch)
            yield Trial(TRITON, run, f"timeout {timeout_ms:g} ms, batches of {max_batch}")
