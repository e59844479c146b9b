"""The kinds of measurement. Each yields its sides as trials."""

from __future__ import annotations

import functools
import re
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, Protocol

from bench import calls, mlserver_peer, models
from bench.models import Sample, Tensors
from bench.rig import WARMUP_SHARE, Load, Rig, Server
from scripts import process

WHELK, TRITON, MLSERVER = "whelk", "Triton", "MLServer"
NGINX, ENGINE, KERNEL = "nginx", "engine", "kernel"  # no rivals: each does a part of the work
Start = Callable[..., AbstractContextManager[Server]]


class Figure(NamedTuple):
    value: float
    server_busy: float | None = None  # set where the load is meant to saturate the server
    generator_busy: float | None = None
    details: Mapping[str, float] = MappingProxyType({})  # each name has its unit


def saturated(load: Load) -> Figure:
    return Figure(load.calls_per_second, load.server_busy, load.generator_busy)


class Trial(NamedTuple):
    """One side under one of its settings. A side with several is credited with its best."""

    side: str
    run: Callable[[], Figure]
    setting: str = ""


class Measure(Protocol):
    @property
    def unit(self) -> str: ...

    @property
    def more_is_better(self) -> bool: ...

    def trials(self, rig: Rig) -> Iterator[Trial]: ...


def in_a_loop(rig: Rig, samples: Sequence[Sample], call: Callable[[Tensors], object]) -> Figure:
    """Calls a second, in this process, with the samples' inputs in turn."""

    def rate(seconds: float) -> float:
        count, started = 0, time.perf_counter()
        while not count or time.perf_counter() - started < seconds:
            call(samples[count % len(samples)].inputs)
            count += 1
        return count / (time.perf_counter() - started)

    for sample in samples:  # as a server has run them, to have its answers checked
        call(sample.inputs)
    rate(rig.seconds * WARMUP_SHARE)
    return Figure(rate(rig.seconds))


def bare_engine(rig: Rig, model: models.Model) -> Figure:
    with rig.on_cpus():
        return in_a_loop(
            rig, model.samples, functools.partial(models.session(model.file).run, None)
        )


def whelks_exchange(rig: Rig, model: str, encoding: str) -> calls.Exchange:
    with rig.whelk(model) as server:
        return calls.ENCODINGS[encoding](server.ports, rig.model(model)).exchanges[0]


@dataclass(frozen=True)
class Throughput:
    model: str
    encoding: str  # one of calls.ENCODINGS
    connections: int
    streams: int = 1
    also: tuple[str, ...] = ()  # MLSERVER, NGINX, ENGINE, KERNEL
    may_batch: bool = True
    caller_stays_awake: bool = False
    unit = "requests/s"
    more_is_better = True

    @property
    def _is_concurrent(self) -> bool:
        return self.connections * self.streams > 1

    def _traffic(self, rig: Rig, server: Server) -> calls.Traffic:
        return calls.ENCODINGS[self.encoding](server.ports, rig.model(self.model))

    def _load(
        self, rig: Rig, server: Server, traffic: calls.Traffic, shape: tuple[int, int]
    ) -> Figure:
        flags = ["--awake"] if self.caller_stays_awake else []
        load = rig.load(server, traffic, shape, *flags)
        return saturated(load) if self._is_concurrent else Figure(load.calls_per_second)

    def _served(self, rig: Rig, start: Start) -> Figure:
        with start(self.model) as server:
            return self._load(
                rig, server, self._traffic(rig, server), (self.connections, self.streams)
            )

    def _mlserver(self, rig: Rig) -> Iterator[Trial]:
        """It has no binary tensors over HTTP, and gets such a row's over gRPC. It is slow to start,
        so one process takes all its turns."""
        model, shape = rig.model(self.model), (self.connections, self.streams)
        batch = min(self.connections * self.streams, model.max_batch) if self.may_batch else 1
        server = rig.row.enter_context(mlserver_peer.serving(rig, model, batch))
        encode = calls.ENCODINGS["json" if self.encoding == "json" else "grpc"]
        for batching in (False, True) if batch > 1 else (False,):
            traffic = encode(server.ports, mlserver_peer.served_as(model, batching))
            setting = ["gRPC"] * (self.encoding == "binary") + ["batching"] * batching
            run = functools.partial(self._load, rig, server, traffic, shape)
            yield Trial(MLSERVER, run, ", ".join(setting))

    def _fixed_reply(self, rig: Rig, start: Start, exchange: calls.Exchange) -> Figure:
        shape = (self.connections * self.streams, 1)
        with start(exchange.reply) as server:
            return self._load(rig, server, calls.Traffic("http", [exchange]), shape)

    def trials(self, rig: Rig) -> Iterator[Trial]:
        for side, start in ((WHELK, rig.whelk), (TRITON, rig.triton)):
            for batching in (False, True) if self._is_concurrent and self.may_batch else (False,):
                run = functools.partial(
                    self._served, rig, functools.partial(start, batching=batching)
                )
                yield Trial(side, run, "batching" if batching else "")
        if MLSERVER in self.also:
            yield from self._mlserver(rig)
        over_http = "json" if self.encoding == "json" else "binary"
        exchange = functools.cache(lambda: whelks_exchange(rig, self.model, over_http))
        if NGINX in self.also and rig.nginx_program:
            yield Trial(NGINX, lambda: self._fixed_reply(rig, rig.nginx, exchange()))
        if KERNEL in self.also:
            yield Trial(KERNEL, lambda: self._fixed_reply(rig, rig.sink, exchange()))
        if ENGINE in self.also:
            yield Trial(ENGINE, lambda: bare_engine(rig, rig.model(self.model)))


@dataclass(frozen=True)
class Cost:
    """Something that is read off a server which has just started with `models`."""

    models: tuple[str, ...]
    read: Callable[[Rig, Server], float]
    unit: str
    starts: int = 1  # in a turn, whose figure is their median
    with_mlserver: bool = False  # which has one model, and starts once in a turn
    more_is_better = False

    def _read_once(self, rig: Rig, start: Start) -> float:
        with start(*self.models) as server:
            for name in self.models:
                calls.ENCODINGS["binary"](server.ports, rig.model(name))
            return self.read(rig, server)

    def _mlserver(self, rig: Rig) -> Figure:
        (model,) = map(rig.model, self.models)
        with mlserver_peer.serving(rig, model) as server:
            calls.ENCODINGS["json"](server.ports, mlserver_peer.served_as(model))
            return Figure(self.read(rig, server))

    def _run(self, rig: Rig, start: Start) -> Figure:
        return Figure(statistics.median(self._read_once(rig, start) for _ in range(self.starts)))

    def trials(self, rig: Rig) -> Iterator[Trial]:
        yield Trial(WHELK, lambda: self._run(rig, rig.whelk))
        yield Trial(TRITON, lambda: self._run(rig, rig.triton))
        if self.with_mlserver:
            yield Trial(MLSERVER, lambda: self._mlserver(rig))


def start_ms(_: Rig, server: Server) -> float:
    return 1e3 * server.start_seconds


def resident_mb(_: Rig, server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def idle_cpu_us_per_second(rig: Rig, server: Server) -> float:
    time.sleep(rig.seconds * WARMUP_SHARE)
    before = process.cpu_seconds(server.process)
    time.sleep(rig.seconds)
    return 1e6 * (process.cpu_seconds(server.process) - before) / rig.seconds


def _p99_ms_beside_slow(rig: Rig, server: Server, traffic: calls.Traffic) -> float:
    """One caller's latency, while the slow model always has a request running and one waiting."""
    slow = calls.ENCODINGS["binary"](server.ports, rig.model("slow"))
    with rig.loading(server, slow, (2, 1), rig.seconds * (1 + WARMUP_SHARE)) as finish:
        probe = rig.load(server, traffic)
        finish()
    return 1e3 * probe.p99_seconds


def fast_model_p99_ms(rig: Rig, server: Server) -> float:
    fast = calls.ENCODINGS["json"](server.ports, rig.model("add_sub"))
    return _p99_ms_beside_slow(rig, server, fast)


def health_p99_ms(rig: Rig, server: Server) -> float:
    return _p99_ms_beside_slow(rig, server, calls.health(server.ports))
