"""The TensorFlow backend against TensorFlow and Keras in Python, on models that they make now."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import models, tensorflow
from harness.models import Tensor
from harness.tensorflow import check, graphdef, saved_model

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    tensorflow.make("live", folder)
    return folder


@pytest.fixture(scope="module")
def running(serve_module, made):
    tensors = [Tensor("image", "FP32", (32, 32, 3))], [Tensor("Identity", "FP32", (10,))]
    config = models.config_text("tensorflow", 16, *tensors, "dynamic_batching {}")
    return serve_module(
        saved_model("convnet", made / "convnet.savedmodel", "max_batch_size: 16"),
        graphdef("frozen", made / "convnet.graphdef", config, TF_NUM_INTER_THREADS=2),
        saved_model("reader", made / "reader.savedmodel", "max_batch_size: 16"),
        variables=tensorflow.variables(),
    )


@pytest.mark.parametrize("model", ["convnet", "frozen", "reader"])
def test_answers_match_alone_and_among_others(running, made, model):
    case = tensorflow.answers(made)[model]
    check(running, model, case)
    # In a batch of another size the engine adds a layer's 4096 products in another order.
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: check(running, model, case, rtol=1e-4), range(32)))
