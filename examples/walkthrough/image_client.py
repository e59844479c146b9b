#!/usr/bin/env python3
"""Classifies images with a model on whelk or Triton, with the flags and output of Triton 1.12's."""

from __future__ import annotations

import argparse
import collections
import contextlib
import importlib
import itertools
import os
import queue
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

INSTALL_HINT = """\
error: {python} has no module '{module}'. Install what this client needs with
    {python} -m pip install 'tritonclient[http,grpc]' pillow
or run the `export PATH` line that fetch_models.sh prints."""

try:
    import numpy as np
    from numpy.typing import NDArray
    from PIL import Image, ImageOps
    from tritonclient.utils import InferenceServerException, triton_to_np_dtype
except ImportError as missing:
    sys.exit(INSTALL_HINT.format(python=sys.executable, module=missing.name))

PORTS = {"http": 8000, "grpc": 8001}
IN_FLIGHT = 8
PATIENCE_S = 300
VGG_MEANS = {1: [128], 3: [123, 117, 104]}

Reply = Callable[[], Any]  # waits for a request's InferResult


class ClientError(Exception):
    """Shown without a traceback."""


class Model(NamedTuple):
    input: str
    output: str
    datatype: str
    channels: int
    size: tuple[int, int]  # width, height
    channels_first: bool
    batches: bool


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive number, got '{text}'")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-m", "--model-name", required=True)
    add("-x", "--model-version", type=int, default=-1, help="default: the latest")
    add("-b", "--batch-size", type=positive, default=1, help="images in a request (default: 1)")
    add("-c", "--classes", type=positive, default=1, help="to print for each image (default: 1)")
    add("-s", "--scaling", choices=["NONE", "INCEPTION", "VGG"], default="NONE")
    add("-i", "--protocol", type=str.lower, choices=list(PORTS), default="http")
    add("-u", "--url", help="default: localhost:8000, or localhost:8001 for gRPC")
    add("-a", "--async", dest="overlap", action="store_true", help="overlap the requests")
    add("--streaming", action="store_true", help="send them on one gRPC stream")
    add("-v", "--verbose", action="store_true", help="show each request and reply")
    add("image_filename", metavar="FILE|DIR", help="an image, or a folder of images")
    options = parser.parse_args()
    if options.streaming and options.protocol != "grpc":
        parser.error("--streaming needs -i grpc")
    options.url = options.url or f"localhost:{PORTS[options.protocol]}"
    return options


class Connection:
    """One model, over whichever protocol the options name."""

    def __init__(self, options: argparse.Namespace) -> None:
        module = f"tritonclient.{options.protocol}"
        try:
            self._api = importlib.import_module(module)
        except (ImportError, RuntimeError):  # tritonclient came without this protocol's packages
            sys.exit(INSTALL_HINT.format(python=sys.executable, module=module))
        self._options = options
        self._is_http = options.protocol == "http"
        version = "" if options.model_version == -1 else str(options.model_version)
        self._model = {"model_name": options.model_name, "model_version": version}
        pool = {"concurrency": IN_FLIGHT, "network_timeout": PATIENCE_S} if self._is_http else {}
        self._client = self._api.InferenceServerClient(options.url, options.verbose, **pool)
        self._numbers = itertools.count()
        self._streamed: queue.Queue[tuple[Any, Exception | None]] = queue.Queue()
        self._early: dict[str, Any] = {}
        if options.streaming:
            self._client.start_stream(lambda result, error: self._streamed.put((result, error)))

    def close(self) -> None:
        self._client.close()

    def config(self) -> Any:
        if self._is_http:
            return self._client.get_model_config(**self._model)
        return self._client.get_model_config(**self._model, as_json=True)["config"]

    def _from_stream(self, request_id: str) -> Any:
        while request_id not in self._early:
            result = take(self._streamed)
            self._early[result.get_response().id] = result
        return self._early.pop(request_id)

    def send(self, model: Model, tensor: NDArray[Any]) -> Reply:
        image = self._api.InferInput(model.input, list(tensor.shape), model.datatype)
        image.set_data_from_numpy(tensor)
        classes = self._api.InferRequestedOutput(model.output, class_count=self._options.classes)
        number = str(next(self._numbers))
        request = {**self._model, "inputs": [image], "outputs": [classes], "request_id": number}
        if self._options.streaming:
            self._client.async_stream_infer(**request)
            return lambda: self._from_stream(number)
        if not self._options.overlap:
            result = self._client.infer(**request)
            return lambda: result
        if self._is_http:
            reply: Reply = self._client.async_infer(**request).get_result
            return reply
        done: queue.Queue[tuple[Any, Exception | None]] = queue.Queue()
        self._client.async_infer(
            **request, callback=lambda result, error: done.put((result, error))
        )
        return lambda: take(done)


def take(outcomes: queue.Queue[tuple[Any, Exception | None]]) -> Any:
    result, error = outcomes.get()
    if error:
        raise error
    return result


def describe(config: Any, batch_size: int) -> Model:
    """Checks that the model classifies images, and takes that many at once."""
    name, inputs, outputs = config["name"], config.get("input", []), config.get("output", [])
    if (len(inputs), len(outputs)) != (1, 1):
        found = f"{len(inputs)} and {len(outputs)}"
        raise ClientError(f"expected 1 input and 1 output, and model '{name}' has {found}")
    image, scores = inputs[0], outputs[0]
    if scores["data_type"] != "TYPE_FP32" or sum(int(dim) != 1 for dim in scores["dims"]) > 1:
        raise ClientError(f"expected the output of model '{name}' to be a vector of TYPE_FP32")
    limit = config.get("max_batch_size", 0)
    if batch_size > max(limit, 1):
        raise ClientError(f"-b {batch_size}: model '{name}' takes at most {max(limit, 1)} at once")
    dims, layout = [int(dim) for dim in image["dims"]], image.get("format")
    if len(dims) != 3 or min(dims) < 1 or layout not in ("FORMAT_NCHW", "FORMAT_NHWC"):
        raise ClientError(
            f"expected the input of model '{name}' to have 3 fixed dims and FORMAT_NCHW or "
            f"FORMAT_NHWC, and it has {dims} and {layout or 'FORMAT_NONE'}"
        )
    first = layout == "FORMAT_NCHW"
    channels, height, width = dims if first else (dims[2], *dims[:2])
    if channels not in VGG_MEANS:
        raise ClientError(f"expected 1 or 3 channels, and model '{name}' takes {channels}")
    datatype = image["data_type"].removeprefix("TYPE_")
    return Model(
        image["name"], scores["name"], datatype, channels, (width, height), first, limit > 0
    )


def preprocess(file: str, model: Model, scaling: str) -> NDArray[Any]:
    try:
        with Image.open(file) as stored:
            upright = ImageOps.exif_transpose(stored).convert("RGB" if model.channels == 3 else "L")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ClientError(f"{file}: {getattr(error, 'strerror', None) or error}") from None
    resized = upright.resize(model.size, Image.Resampling.BILINEAR)
    pixels = np.atleast_3d(np.asarray(resized, np.float32))
    if scaling == "INCEPTION":
        pixels = pixels / 127.5 - 1
    elif scaling == "VGG":
        pixels = pixels - VGG_MEANS[model.channels]
    tensor = pixels.astype(triton_to_np_dtype(model.datatype))
    if tensor.dtype.kind != "f" and not np.array_equal(tensor, pixels):
        raise ClientError(f"-s {scaling} gives values that {model.datatype} cannot hold")
    return tensor.transpose(2, 0, 1) if model.channels_first else tensor


def list_images(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    names = sorted(name for name in os.listdir(path) if not name.startswith("."))
    files = [file for name in names if os.path.isfile(file := os.path.join(path, name))]
    if not files:
        raise ClientError(f"{path} holds no files")
    return files


def batches(files: list[str], size: int) -> Iterator[list[str]]:
    """The last is filled up with the first files."""
    for start in range(0, len(files), size):
        yield [files[index % len(files)] for index in range(start, start + size)]


def printable(text: str) -> str:
    text = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", text)


def report(number: int, files: list[str], reply: Reply, output: str) -> None:
    rows = reply().as_numpy(output).reshape(len(files), -1)
    print(f"Request {number}, batch size {len(files)}")
    for file, row in zip(files, rows):
        print(f"Image '{printable(file)}':")
        for entry in row:
            score, index, *label = entry.decode(errors="backslashreplace").split(":", 2)
            print(f"    {index} ({printable(''.join(label))}) = {score}")


def classify(options: argparse.Namespace, connection: Connection) -> None:
    files = list_images(options.image_filename)
    model = describe(connection.config(), options.batch_size)
    limit = IN_FLIGHT if options.overlap or options.streaming else 1
    waiting: collections.deque[tuple[int, list[str], Reply]] = collections.deque()
    for number, batch in enumerate(batches(files, options.batch_size)):
        tensor = np.stack([preprocess(file, model, options.scaling) for file in batch])
        reply = connection.send(model, tensor if model.batches else tensor[0])
        waiting.append((number, batch, reply))
        if len(waiting) == limit:
            report(*waiting.popleft(), model.output)
    for sent in waiting:
        report(*sent, model.output)


def main() -> int:
    options = parse_options()
    try:
        with contextlib.closing(Connection(options)) as connection:
            classify(options, connection)
    except ClientError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 1
    except (InferenceServerException, OSError) as error:
        print(f"error: {options.url}: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
