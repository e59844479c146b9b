"""S3 against others' work: botocore as the oracle, and SeaweedFS as the store."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import models, s3, wire
from harness.s3_chain import WAYS
from harness.seaweed import Seaweed, botocore_calls

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

ODD = "a b+c%20&<é>=?#雪~*'("


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_botocore_signs_as_the_small_store_expects_and_with_the_same_keys(tmp_path, way):
    with s3.Store(tmp_path) as store:
        store.put(files={ODD: b"-"})
        listing, _ = botocore_calls(
            way.set_up(store),
            ("list_objects_v2", {"Prefix": f"models/{ODD}"}),
            ("get_object", {"Key": f"models/{ODD}"}),
        )
    assert [entry["Key"] for entry in listing["Contents"]] == [f"models/{ODD}"]
    assert (store.requests[-1].key_id, store.requests[-1].region) == (way.key_id, way.region)


@pytest.fixture(scope="module")
def weed(tmp_path_factory):
    with Seaweed(tmp_path_factory.mktemp("weed")) as started:
        started.put(s3.files_of(models.versioned("v")))
        yield started


def start(serve, weed):
    flags = [f"--model-repository={weed.url}", "--model-control-mode=explicit"]
    return serve(flags=flags, variables=weed.variables)


def local(weed, pattern):
    (path,) = weed.home.glob(f"downloads/*/{pattern}")
    return path.read_bytes()


def test_pages_odd_keys_and_a_large_file(serve, weed):
    model = models.copier("a b+é")
    model.files = {f"1/many/{i}": str(i).encode() for i in range(1100)}
    model.files |= {f"1/{ODD}": b"odd", "1/large": os.urandom(20 << 20), "1/empty": b""}
    weed.put(s3.files_of(model))
    server = start(serve, weed)
    for name in ("v", model.name):
        server.grpc.load_model(name)
    assert server.infer("v", wire.inputs(INPUT0=np.int32([1]))).outputs() == {"OUTPUT0": [4]}
    (folder,) = weed.home.glob("downloads/*/a b+é")
    assert {key: (folder / key).read_bytes() for key in model.files} == model.files


def test_a_wrong_secret(serve, weed):
    variables = weed.variables | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    ended = serve.failing(flags=[f"--model-repository={weed.url}"], variables=variables)
    assert "HTTP 403 SignatureDoesNotMatch" in ended.last_line


def test_a_multipart_upload_is_waited_for(serve, weed):
    weed.put(s3.files_of(models.copier("parts")))
    upload = {"Key": "models/parts/1/weights"}
    upload["UploadId"] = weed.call("create_multipart_upload", **upload)["UploadId"]
    tag = weed.call("upload_part", **upload, PartNumber=1, Body=b"weights")["ETag"]
    server = start(serve, weed)
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(server.grpc.load_model, "parts")
        server.wait_for_log("parts/1/weights' is still being uploaded")
        parts = {"Parts": [{"PartNumber": 1, "ETag": tag}]}
        weed.call("complete_multipart_upload", **upload, MultipartUpload=parts)
        loading.result()
    assert local(weed, "parts/1/weights") == b"weights"
