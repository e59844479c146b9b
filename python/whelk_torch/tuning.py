"""Sets PyTorch up for one instance. A worker has only one, so process-wide settings are its own."""

from __future__ import annotations

import os
from typing import Any, Callable

from whelk_torch import cpus
from whelk_torch.engine import torch
from whelk_torch.parameters import Parameters
from whelk_worker.logger import Logger
from whelk_worker.model_config import Config

_JIT_SWITCHES = {
    "ENABLE_JIT_EXECUTOR": "_jit_set_profiling_executor",
    "ENABLE_JIT_PROFILING": "_jit_set_profiling_mode",
    "ENABLE_TENSOR_FUSER": "_jit_set_texpr_fuser_enabled",
}


def share_of_cpus(config: Config) -> int:
    """The threads for one instance, such that all of the model's can run at once."""
    if os.environ.get("OMP_NUM_THREADS"):
        return int(torch.get_num_threads())
    instances = sum(group.get("count", 1) for group in config.get("instance_group", ()))
    return max(min(int(torch.get_num_threads()), cpus.budget() // max(instances, 1)), 1)


def apply(args: dict[str, str], values: Parameters, usual_threads: int) -> None:
    """`args` are those of initialize()."""
    torch.set_num_threads(values.get("INTRA_OP_THREAD_COUNT") or usual_threads)
    torch.set_num_interop_threads(values.get("INTER_OP_THREAD_COUNT") or usual_threads)
    if values.get("DISABLE_CUDNN"):
        torch.backends.cudnn.enabled = False
    if values.get("DISABLE_OPTIMIZED_EXECUTION"):
        torch._C._set_graph_executor_optimize(False)  # for this thread, which runs the batches
    for key, setter in _JIT_SWITCHES.items():
        if key in values:
            getattr(torch._C, setter)(values[key])

    name = args["model_instance_name"]
    if args["model_instance_kind"] == "GPU" and why_no_gpu():
        Logger.log_warn(f"'{name}': KIND_GPU has no effect: {why_no_gpu()}")
    elif args["model_instance_kind"] == "GPU":
        torch.cuda.set_device(device_of(args))
    states = {
        "Inference Mode": values.get("INFERENCE_MODE", True),
        "Optimized execution": torch._C._get_graph_executor_optimize(),
        "Tensor fuser": torch._C._jit_texpr_fuser_enabled(),
        "cuDNN": torch.backends.cudnn.enabled,
    }
    Logger.log_verbose(
        f"'{name}' has {torch.get_num_threads()} intra-op and {torch.get_num_interop_threads()} "
        "inter-op threads. "
        + " ".join(f"{what} is {'enabled' if on else 'disabled'}." for what, on in states.items())
    )


def why_no_gpu() -> str | None:
    if torch.cuda.is_available():
        return None
    return f"PyTorch {torch.__version__} cannot use CUDA; install a build that can"


def device_of(args: dict[str, str]) -> str | None:
    """Where to load the weights. None leaves them where they were saved."""
    kind = args["model_instance_kind"]
    if kind == "GPU" and not why_no_gpu():
        return f"cuda:{args['model_instance_device_id']}"
    return None if kind == "MODEL" else "cpu"


def device_of_weights(module: Any, otherwise: str | None) -> str:
    """Where the inputs go."""
    return str(next((weight.device for weight in module.parameters()), otherwise or "cpu"))


def without_gradients(forward: Callable[..., Any], values: Parameters) -> Callable[..., Any]:
    mode = torch.inference_mode if values.get("INFERENCE_MODE", True) else torch.no_grad
    cleans = values.get("ENABLE_CACHE_CLEANING")

    def call(*arguments: Any) -> Any:
        try:
            with mode():
                return forward(*arguments)
        finally:
            if cleans:
                torch.cuda.empty_cache()

    return call
