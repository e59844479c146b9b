"""whelk, an inference server for the models and clients of NVIDIA Triton.

with whelk.Server("model.onnx") as server:
    client = tritonclient.http.InferenceServerClient(server.http_url)
"""

from whelk.server import PREFIX, Server, ServerError

__all__ = ["PREFIX", "Server", "ServerError"]
