"""NVIDIA's five kinds of client behind one blocking face, so that one test covers them all."""

import asyncio
import contextlib
import functools
import queue

import tritonclient.grpc
import tritonclient.grpc.aio
import tritonclient.http
import tritonclient.http.aio
from tritonclient.utils import np_to_triton_dtype

from .waiting import PATIENCE_S

KINDS = ("http", "grpc", "http_aio", "grpc_aio", "grpc_stream")


class Client:
    def __init__(self, api, call):
        self.api = api
        self.is_grpc = api is tritonclient.grpc
        self.call = call  # call("method", *arguments) on tritonclient's own object

    def ask(self, method, *arguments):
        """A method's answer as a dict. gRPC's has 64-bit numbers as text, and no default values."""
        return self.call(method, *arguments, **({"as_json": True} if self.is_grpc else {}))

    def infer(self, model, arrays, **options):
        return self.call("infer", model, self.inputs(arrays), **options)

    def inputs(self, arrays):
        result = []
        for name, array in arrays.items():
            result.append(self.api.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
            result[-1].set_data_from_numpy(array)
        return result

    def response(self, result):
        """An inference's result as a dict."""
        return result.get_response(as_json=True) if self.is_grpc else result.get_response()


@contextlib.contextmanager
def connect(server, kind):
    """A Client of one of KINDS."""
    is_grpc = kind.startswith("grpc")
    api = tritonclient.grpc if is_grpc else tritonclient.http
    url = server.grpc_url if is_grpc else server.http_url
    opener = {"aio": _asyncio, "stream": _streaming, "": _blocking}[kind.partition("_")[2]]
    with opener(api, url) as call:
        yield Client(api, call)


@contextlib.contextmanager
def _blocking(api, url):
    with api.InferenceServerClient(url) as client:
        yield lambda method, *arguments, **options: getattr(client, method)(*arguments, **options)


@contextlib.contextmanager
def _asyncio(api, url):
    async def open_client():
        return api.aio.InferenceServerClient(url)

    async def call(method, *arguments, **options):
        return await getattr(client, method)(*arguments, **options)

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        client = loop.run_until_complete(open_client())
        try:
            yield lambda *arguments, **options: loop.run_until_complete(call(*arguments, **options))
        finally:
            loop.run_until_complete(client.close())


@contextlib.contextmanager
def _streaming(api, url):
    replies = queue.SimpleQueue()

    def call(client, method, *arguments, **options):
        if method != "infer":
            return getattr(client, method)(*arguments, **options)
        client.async_stream_infer(*arguments, **options)
        result, error = replies.get(timeout=PATIENCE_S)
        if error:
            raise error
        return result

    with api.InferenceServerClient(url) as client:
        client.start_stream(lambda result, error: replies.put((result, error)))
        yield functools.partial(call, client)
