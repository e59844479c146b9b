"""The rows of the benchmark."""

from __future__ import annotations

from typing import NamedTuple

from bench import (
    embeddings,
    forests,
    generators,
    in_process,
    limits,
    limits_refusals,
    measures,
    merlin,
    open_loop,
    pipeline,
    walkthrough,
)
from bench.measures import ENGINE, KERNEL, MLSERVER, NGINX, TRITON, Cost, Measure, Throughput


class Workload(NamedTuple):
    title: str
    measure: Measure
    # For a peer, the least ratio of whelk's figure to its own; the greatest, where less is better.
    targets: dict[str, float]
    limit: float | None = None  # the same for whelk's own figure
    only_by_name: bool = False
    bound: str = ""  # what keeps whelk's figure from being better


def _at_scale(scale: int, only_by_name: bool = False) -> dict[str, Workload]:
    """Growth is linear or less if a figure is at most `scale` times the unscaled one."""
    kinds = {
        "load": ("three loads", merlin.Loading(merlin.cold_ms, "ms", scale)),
        "memory": ("resident memory", merlin.Loading(merlin.memory_mb, "MB", scale)),
    }
    return {
        f"merlin-{kind}-{scale}x": Workload(
            f"Recommender at {scale}x, {title}",
            measure,
            {merlin.UNSCALED: scale},
            None,
            only_by_name,
            "the size of the tables",
        )
        for kind, (title, measure) in kinds.items()
    }


WORKLOADS = {
    "json": Workload(
        "add_sub, JSON, 64 connections",
        Throughput("add_sub", "json", connections=64, also=(MLSERVER, NGINX)),
        {TRITON: 6, NGINX: 0.85},
        bound="the kernel's TCP",
    ),
    "grpc": Workload(
        "add_sub, gRPC, 64 streams",
        Throughput("add_sub", "grpc", connections=8, streams=8, also=(MLSERVER,)),
        {TRITON: 12},
        bound="HTTP/2 and protobuf",
    ),
    "mlp": Workload(
        "mlp, one row, 64 connections",
        Throughput("mlp", "binary", connections=64, also=(MLSERVER,)),
        {TRITON: 4},
        bound="the kernel's TCP",
    ),
    "mlp-json": Workload(
        "mlp, 64 rows, JSON",
        Throughput("mlp_floats", "json", connections=8, also=(MLSERVER, ENGINE), may_batch=False),
        {TRITON: 3},
        bound="parsing numbers, and the engine",
    ),
    "image-binary": Workload(
        "image, 602 KB, binary HTTP",
        Throughput("image", "binary", connections=8, also=(KERNEL,)),
        {TRITON: 4},
        bound="the kernel's copy",
    ),
    "image-grpc": Workload(
        "image, 602 KB, gRPC",
        Throughput("image", "grpc", connections=8, also=(MLSERVER, KERNEL)),
        {TRITON: 2},
        bound="the kernel's copy",
    ),
    "image-json": Workload(
        "image, 3 MB of JSON",
        Throughput("image_floats", "json", connections=8, also=(MLSERVER,), may_batch=False),
        {TRITON: 4},
        bound="parsing numbers",
    ),
    "ensemble": Workload(
        "Three-step ensemble, JSON, 64 connections",
        Throughput("add_sub_chain", "json", connections=64),
        {TRITON: 5},
        bound="the kernel's TCP, and the engine",
    ),
    "in-process": Workload(
        "add_sub in process, Triton's API",
        in_process.TritonsApi(),
        {TRITON: 1.5},
        bound="two switches of thread",
    ),
    "blocking": Workload(
        "add_sub in process, WHELK_Infer", in_process.Blocking(), {}, bound="the engine"
    ),
    "blocking-cost": Workload(
        "The same, beyond the engine's run",
        in_process.BlockingCost(),
        {},
        limit=3,
        bound="queue and statistics",
    ),
    "two-threads": Workload(
        "Two threads in process, WHELK_Infer",
        in_process.TwoThreads("blocking"),
        {},
        limit=1.8,
        bound="the engine's own scaling",
    ),
    "two-threads-turns": Workload(
        "Two threads in process, in turns",
        in_process.TwoThreads("turns"),
        {},
        limit=1.8,
        bound="the engine's own scaling",
    ),
    "p99": Workload(
        "mlp at half of Triton's top rate, p99",
        open_loop.Tail("mlp"),
        {TRITON: 1 / 3},
        bound="the kernel's wake-ups",
    ),
    "overload": Workload(
        "Answers in time at twice the capacity",
        open_loop.Overload("brisk", goal_ms=50),
        {},
        limit=90,
        bound="the engine",
    ),
    "single": Workload(
        "add_sub, JSON, one caller",
        Throughput("add_sub", "json", connections=1, also=(MLSERVER, NGINX)),
        {TRITON: 3},
        bound="the kernel's wake-ups",
    ),
    "awake": Workload(
        "add_sub, JSON, one caller that never sleeps",
        Throughput("add_sub", "json", connections=1, also=(NGINX,), caller_stays_awake=True),
        {TRITON: 3},
        bound="the kernel's TCP",
    ),
    "python": Workload(
        "add_sub as model.py, JSON, 64 connections",
        Throughput("add_sub_python", "json", connections=64),
        {TRITON: 4},
        bound="Python",
    ),
    "python-single": Workload(
        "add_sub as model.py, JSON, one caller",
        Throughput("add_sub_python", "json", connections=1),
        {TRITON: 2},
        bound="Python, and two switches of process",
    ),
    "merlin": Workload(
        "Recommender, 64 rows, 64 connections",
        merlin.Throughput(connections=64),
        {TRITON: 4},
        bound="the engine",
    ),
    "merlin-load": Workload(
        "Recommender, three loads",
        merlin.Loading(merlin.cold_ms, "ms"),
        {},
        limit=2000,
        bound="compiling the workflow",
    ),
    "merlin-cached": Workload(
        "Recommender, three loads, plan cached",
        merlin.Loading(merlin.cached_ms, "ms"),
        {},
        limit=500,
        bound="reading the files",
    ),
    **_at_scale(10),
    **_at_scale(100, only_by_name=True),
    "resnet": Workload(
        "ResNet-50, one caller",
        Throughput("resnet50", "binary", connections=1, also=(MLSERVER, ENGINE)),
        {ENGINE: 0.97},
        bound="the engine",
    ),
    "minilm": Workload(
        "MiniLM ensemble, 16 callers", embeddings.Ensemble(), {}, bound="the engine"
    ),
    "together": Workload(
        "ResNet-50 and MiniLM together", embeddings.Together(), {TRITON: 1}, bound="the engine"
    ),
    "netdef": Workload(
        "ResNet-50 as a NetDef, one caller",
        walkthrough.NetDef(),
        {ENGINE: 0.97},
        bound="the engine",
    ),
    "photos": Workload(
        "JPEG to tensor, the walk-through's photos",
        walkthrough.Preprocessing(),
        {walkthrough.PILLOW: 2},
        bound="libjpeg-turbo",
    ),
    "photos-served": Workload(
        "JPEG to tensor, the same over HTTP",
        walkthrough.Preprocessing(with_socket=True),
        {},
        bound="libjpeg-turbo",
    ),
    "photos-large": Workload(
        "JPEG to tensor, photos of 12 megapixels",
        walkthrough.Preprocessing(size=(4000, 3000)),
        {},
        bound="libjpeg-turbo",
    ),
    "perf-agreement": Workload(
        "perf_client beside perf_analyzer, a model of a few ms",
        generators.Agreement("brisk", concurrency=2),
        {},
        limit=10,
        bound="the machine's noise",
    ),
    "perf-load": Workload(
        "perf_client's load on add_sub, 64 connections",
        generators.Drive("add_sub", connections=64),
        {generators.WRK: 0.8},
        bound="the server",
    ),
    "pipeline": Workload(
        "A million events through the stage", pipeline.Events(), {}, bound="the Python client"
    ),
    "pipeline-memory": Workload(
        "A million events through the stage, growth of memory",
        pipeline.Growth(),
        {},
        limit=8,
        bound="the batches in flight",
    ),
    "forest-1": Workload(
        "XGBoost forest in process, 1 row",
        forests.Prediction(1),
        {forests.XGBOOST: 1},
        bound="the cost of a call",
    ),
    "forest-1000": Workload(
        "XGBoost forest in process, 1,000 rows",
        forests.Prediction(1000),
        {forests.XGBOOST: 1},
        bound="walking the trees",
    ),
    "start": Workload(
        "Start to ready",
        Cost(("mlp",), measures.start_ms, "ms", starts=5, with_mlserver=True),
        {TRITON: 1 / 2},
        bound="the engine's start",
    ),
    "memory": Workload(
        "Resident memory",
        Cost(("mlp",), measures.resident_mb, "MB", with_mlserver=True),
        {TRITON: 2 / 3},
        bound="the engine's library",
    ),
    "idle": Workload(
        "CPU time when idle",
        Cost(("mlp",), measures.idle_cpu_us_per_second, "us/s"),
        {},
        bound="nothing: no thread wakes",
    ),
    **{
        f"idle-{name}": Workload(
            f"10,000 idle {title} connections, memory", limits.IdleConnections(encoding), {}, 50
        )
        for name, title, encoding in (("http", "HTTP", "json"), ("grpc", "gRPC", "grpc"))
    },
    **{
        f"growth-{encoding}-{kind}": Workload(
            f"Ten images beside one, {title}, {kind}",
            limits.Growth(encoding, unit),
            {limits.USUAL_SIZE: limits.MOST_GROWTH},
            only_by_name=True,
        )
        for encoding, title in (("binary", "binary HTTP"), ("grpc", "gRPC"), ("json", "JSON"))
        for kind, unit in (("time", "us"), ("memory", "MB"))
    },
    "refusals": Workload(
        "Past each limit under a 2 GB cap, the slowest refusal",
        limits_refusals.Refusals(),
        {},
        limit=1000,
        only_by_name=True,
        bound="the half second that a connection may wait for a file",
    ),
    "beside": Workload(
        "add_sub beside a slow model, p99",
        Cost(("add_sub", "slow"), measures.fast_model_p99_ms, "ms"),
        {},
        bound="the kernel's scheduler",
    ),
    "health": Workload(
        "Health check beside a slow model, p99",
        Cost(("slow",), measures.health_p99_ms, "ms"),
        {},
        bound="the kernel's scheduler",
    ),
}
USUAL = [name for name, workload in WORKLOADS.items() if not workload.only_by_name]
CHART = {
    "Small requests": (
        "json",
        "grpc",
        "single",
        "mlp",
        "ensemble",
        "python",
        "merlin",
        "in-process",
    ),
    "Large tensors": ("image-binary", "image-grpc", "image-json", "mlp-json"),
    "Tails, overload and cores": ("p99", "overload", "two-threads", "two-threads-turns"),
    "Where the engine or the decoder dominates": ("resnet", "minilm", "together", "photos"),
    "Footprint": ("start", "memory"),
}
