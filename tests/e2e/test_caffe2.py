"""NetDef models answer as real Caffe2 did: see data/caffe2/make.py."""

import os
import re

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness import clients, gpu, netdefs
from harness.models import Model
from harness.tensorflow import parameters

CASES = netdefs.load()
NEED_FIXED_DIMS = {"conv_same_sparse", "shuffle", "shuffle_nhwc"}
VARYING = [name for name in CASES if name not in NEED_FIXED_DIMS]
NETWORKS = [name for name in CASES if name.startswith("net_")]
BATCHING = "dynamic_batching { preferred_batch_size: [ 4 ] } instance_group [ { count: 2 } ]"
DENSE = CASES["net_dense"]


@pytest.fixture(scope="module")
def server(serve_module):
    models = [case.model() for case in CASES.values()]
    models += [CASES[name].model(f"{name}_varies", varies=True) for name in VARYING]
    models += [CASES[name].model(f"{name}_batch", False, 8, BATCHING) for name in NETWORKS]
    config = DENSE.model().config
    files = {"1/predict.pb": DENSE.net, "1/init_predict.pb": DENSE.init}
    models.append(Model("renamed", f'{config} default_model_filename: "predict.pb"', files))
    by_backend = config.replace('platform: "caffe2_netdef"', 'backend: "caffe2"')
    models.append(Model("by_backend", by_backend, DENSE.model().files))
    models.append(Model("by_file", config.partition("\n")[2], DENSE.model().files))
    tuning = parameters(speed="high", map_external_data=1, enable_mem_arena=0, execution_mode=1)
    models.append(DENSE.model("tuned", more=tuning))
    return serve_module(*models)


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_caffe2s(server, name):
    CASES[name].check(server)
    if name in VARYING:
        CASES[name].check(server, f"{name}_varies")


@pytest.mark.parametrize("name", NETWORKS)
def test_a_batch_may_have_any_size(server, name):
    for rows in (slice(0, 3), slice(1, 2), slice(1, 3)):
        CASES[name].check(server, f"{name}_batch", rows)


@pytest.mark.parametrize("model", ["renamed", "by_backend", "by_file", "tuned"])
def test_each_way_to_name_the_files_and_the_backend(server, model):
    DENSE.check(server, model)


def test_a_size_that_does_not_fit_fails_its_request_and_names_the_operator(server):
    with (
        clients.connect(server, "grpc") as client,
        pytest.raises(InferenceServerException, match=r"operator 1 \(FC\)"),
    ):
        client.infer("fc_plain_varies", {"x": np.zeros((2, 6), np.float32)})
    CASES["fc_plain"].check(server, "fc_plain_varies")


def test_only_an_unknown_parameter_is_warned_of(server):
    warnings = re.findall(r"^W.*", server.log, re.MULTILINE)
    assert len(warnings) == 2, warnings
    assert set(re.findall(r"parameter '(\w+)'", " ".join(warnings))) == {
        "speed",
        "map_external_data",
    }


def test_a_model_gets_the_threads_that_it_asks_for(serve):
    def threads(count):
        asked = parameters(intra_op_thread_count=count) + "instance_group { count: 1 }"
        running = serve(DENSE.model(more=asked))
        DENSE.check(running)
        return len(os.listdir(f"/proc/{running.process.pid}/task"))

    assert threads(41) - threads(1) in range(35, 46)  # a loader's thread may still be ending


@pytest.mark.gpu
def test_a_gpu_instance_runs_on_the_cuda_provider(serve):
    model = DENSE.model(max_batch_size=8, more=gpu.ON_GPU)
    running = serve(model, flags=["--require-gpu"], variables=gpu.variables())
    (group,) = running.get(f"/v2/models/{model.name}/config").json()["instance_group"]
    assert group["kind"] == "KIND_GPU"
    assert gpu.IS_REAL or re.search(r"engine double: cuda.* device_id=0", running.log)
    for rows in (slice(0, 3), slice(1, 2)):
        DENSE.check(running, rows=rows)
