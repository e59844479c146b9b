"""The models that are served, their inputs, and the engine's own answers to them.

Where requests may be batched, weights and inputs are small integers. The arithmetic is then exact,
so a reply has the same bytes in whichever batch it was computed.
"""

from __future__ import annotations

import functools
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from tritonclient.utils import np_to_triton_dtype

from examples.quickstart import demos
from examples.quickstart.classifier import Graph, batch_of

Tensors = dict[str, NDArray[Any]]
MAX_BATCH = 64
SAMPLES = 4
CHAIN_STEPS = 3


class Sample(NamedTuple):
    inputs: Tensors
    outputs: Tensors


class Model(NamedTuple):
    name: str
    file: Path
    samples: list[Sample]
    member: Model | None = None  # if set, this is an ensemble that runs it CHAIN_STEPS times
    tolerance: float = 1e-8  # of an answer, beside a relative one
    max_batch: int = MAX_BATCH
    request_id: str = ""
    takes_any_width: bool = False  # in the dimension after the batch

    @property
    def is_python(self) -> bool:
        return self.file.suffix == ".py"

    def write_repository(self, repository: Path, settings: str) -> None:
        """Adds the model to a repository, with `settings` in its config, or its member's."""
        lines = [f"max_batch_size: {self.max_batch}"]
        for kind, tensors in zip(("input", "output"), self.samples[0]):
            for name, tensor in tensors.items():
                data_type = f"TYPE_{np_to_triton_dtype(tensor.dtype)}"
                dims = list(tensor.shape[1:])
                if self.takes_any_width:
                    dims[0] = -1
                lines.append(f'{kind} {{ name: "{name}" data_type: {data_type} dims: {dims} }}')
        version = repository / self.name / "1"
        version.mkdir(parents=True)
        if self.member:
            self.member.write_repository(repository, settings)
            lines += [
                'platform: "ensemble"',
                "ensemble_scheduling {",
                *chain_steps(self.member),
                "}",
            ]
        elif self.is_python:
            shutil.copy(self.file, version / "model.py")
            lines += ['backend: "python"', settings]
        else:
            (version / "model.onnx").symlink_to(self.file)
            lines += ['backend: "onnxruntime"', settings]
        (version.parent / "config.pbtxt").write_text("\n".join(lines))


def parameter(key: str, value: object) -> str:
    return f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}\n'


def chain_steps(member: Model) -> Iterator[str]:
    """Each step's outputs are the next one's inputs. The ends have the member's own names."""
    inputs, outputs = map(list, member.samples[0])
    between = ([f"{name}_{step}" for name in outputs] for step in range(1, CHAIN_STEPS))
    stages = [inputs, *between, outputs]
    for sources, targets in zip(stages, stages[1:]):
        yield f'step {{ model_name: "{member.name}" model_version: -1'
        for kind, ports, tensors in (("input", inputs, sources), ("output", outputs, targets)):
            for port, tensor in zip(ports, tensors):
                yield f'  {kind}_map {{ key: "{port}" value: "{tensor}" }}'
        yield "}"


def add_sub() -> onnx.ModelProto:
    graph = Graph()
    graph.add("Add", "INPUT0", "INPUT1", output="OUTPUT0")
    graph.add("Sub", "INPUT0", "INPUT1", output="OUTPUT1")
    inputs, outputs = (
        [batch_of(f"{side}{index}", [16], onnx.TensorProto.INT32) for index in (0, 1)]
        for side in ("INPUT", "OUTPUT")
    )
    return graph.model(inputs, outputs)


def mlp() -> onnx.ModelProto:
    graph, random = Graph(), np.random.default_rng(0)

    def dense(x: str, rows: int, columns: int, output: str = "") -> str:
        weights, bias = (
            graph.constant(random.integers(-1, 2, shape).astype(np.float32))
            for shape in ((rows, columns), (columns,))
        )
        return graph.add("Gemm", x, weights, bias, output=output)

    hidden = graph.add("Relu", dense("features", 64, 256))
    hidden = graph.add("Relu", dense(hidden, 256, 128))
    dense(hidden, 128, 1, output="score")
    return graph.model([batch_of("features", [64])], [batch_of("score", [1])])


def image() -> onnx.ModelProto:
    graph = Graph()
    graph.add("ReduceMean", "pixels", output="means", axes=[2, 3], keepdims=0)
    return graph.model([batch_of("pixels", [3, 224, 224])], [batch_of("means", [3])])


def slow(layers: int = 40) -> onnx.ModelProto:
    """Eight layers do a billion floating-point operations, on a small input."""
    graph = Graph()
    x = graph.add("Expand", "x", graph.constant(np.array([1, 1024, 256], np.int64)))
    shift = graph.constant(np.roll(np.eye(256, dtype=np.float32), 1, axis=0))
    for _ in range(layers):
        x = graph.add("MatMul", x, shift)
    graph.add("ReduceMax", x, output="y", axes=[1], keepdims=0)
    return graph.model([batch_of("x", [1, 256])], [batch_of("y", [256])])


def resnet50() -> onnx.ModelProto:
    return onnx.load(demos.resnet().folder / "models" / "resnet50" / "1" / "model.onnx")


class Recipe(NamedTuple):
    build: Callable[[], onnx.ModelProto]
    inputs_below: int | None  # None for any floats, which have about 17 digits in JSON
    rows: int = 1
    tolerance: float = 1e-8


RECIPES = {
    "add_sub": Recipe(add_sub, 100),
    "brisk": Recipe(functools.partial(slow, 2), 100),  # a few milliseconds
    "image": Recipe(image, 256),
    "image_floats": Recipe(image, None, tolerance=1e-6),
    "mlp": Recipe(mlp, 4),
    "mlp_floats": Recipe(mlp, None, rows=MAX_BATCH, tolerance=1e-2),
    "resnet50": Recipe(resnet50, 2),
    "slow": Recipe(slow, 100),
}
CHAINS = {"add_sub_chain": "add_sub"}
IN_PYTHON = {"add_sub_python": "add_sub"}  # bench/add_sub_model.py must answer as add_sub does


def session(file: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])


def chain(name: str, member: Model) -> Model:
    engine, samples = session(member.file), []
    for inputs, outputs in member.samples:
        values = list(inputs.values())
        for _ in range(CHAIN_STEPS):
            values = engine.run(list(outputs), dict(zip(inputs, values)))
        samples.append(Sample(inputs, dict(zip(outputs, values))))
    return Model(name, member.file, samples, member)


@functools.cache
def load(name: str, folder: Path) -> Model:
    """Writes a model that is named above into `folder`, and runs it. May raise hub.HubError."""
    if name in IN_PYTHON:
        code = Path(__file__).with_name(f"{IN_PYTHON[name]}_model.py")
        return Model(name, code, load(IN_PYTHON[name], folder).samples)
    if name in CHAINS:
        return chain(name, load(CHAINS[name], folder))
    file = folder / f"{name}.onnx"
    recipe = RECIPES[name]
    onnx.save(recipe.build(), file)
    engine, random = session(file), np.random.default_rng(1)
    types = {"tensor(float)": np.float32, "tensor(int32)": np.int32}
    samples = []
    for _ in range(SAMPLES):
        inputs = {}
        for wanted in engine.get_inputs():
            shape, below = [recipe.rows, *wanted.shape[1:]], recipe.inputs_below
            values = random.integers(below, size=shape) if below else random.normal(size=shape)
            inputs[wanted.name] = values.astype(types[wanted.type])
        names = [output.name for output in engine.get_outputs()]
        samples.append(Sample(inputs, dict(zip(names, engine.run(names, inputs)))))
    return Model(name, file, samples, tolerance=recipe.tolerance)
