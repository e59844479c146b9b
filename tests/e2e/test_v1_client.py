"""NVIDIA's own client of the v1 API, tensorrtserver, over both protocols."""

import pytest

from harness import environment, models, sequences, v1

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_the_real_client(serve, protocol):
    server = serve(
        models.add_sub(),
        models.identity("BYTES", max_batch_size=8),
        models.classifier(labels="abc", max_batch_size=8),
        models.classifier("wide", labels=range(1000), max_batch_size=8),
        sequences.summer("summer"),
        program="trtserver",
        flags=["--model-control-mode=explicit", "--load-model=*"],
    )
    url = getattr(server, f"{protocol}_url")
    done = v1.run_with_real_client(environment.HARNESS / "v1_user.py", protocol, url)
    assert done.split()[-1] == "model_control"
