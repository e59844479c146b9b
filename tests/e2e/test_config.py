"""Configs as a running server reads them, completes them and refuses them."""

import json

import pytest

from harness import models

RICH = {
    "plain": "",
    "queues": """
        dynamic_batching {
          preferred_batch_size: [2, 4]
          max_queue_delay_microseconds: 100
          priority_levels: 18446744073709551615
          default_priority_level: 2
          default_queue_policy { timeout_action: DELAY default_timeout_microseconds: 5000000 }
          priority_queue_policy { key: 1 value { max_queue_size: 3 allow_timeout_override: true } }
        }""",
    "ordered": "dynamic_batching { preserve_ordering: true } version_policy { all {} }",
    "groups": """
        version_policy { specific { versions: [1] } }
        instance_group [
          { count: 3 kind: KIND_CPU host_policy: "numa0" },
          { name: "second" rate_limiter { priority: 2 resources { name: "r" count: 1 } } },
          { secondary_devices { device_id: 3 } }
        ]""",
    "hints": """
        optimization {
          graph { level: 1 }
          priority: PRIORITY_MAX
          input_pinned_memory { enable: false }
          cuda { graph_spec { batch_size: 1 input { key: "INPUT0" value { dim: [16] } } } }
        }
        parameters { key: "note" value { string_value: "caf\\303\\251 \\"<\\n\\001" } }
        metric_tags { key: "team" value: "a" }
        cc_model_filenames { key: "7.5" value: "other.onnx" }
        response_cache {}
        model_operations {}
        model_transaction_policy {}""",
}


def served_config(server, name):
    reply = server.get(f"/v2/models/{name}/config")
    assert reply.status == 200, reply.body
    return reply.json()


def test_served_configs_equal_tritons(serve):
    repository = [models.add_sub(name, config=text) for name, text in RICH.items()]
    repository += [models.add_sub("no_file", config=None), models.transpose()]
    repository += [models.classifier(), models.optional()]
    theirs = serve(*repository, program="triton")
    ours = serve(*repository)
    for model in repository:
        # As text, so that the order of keys and the types of numbers count too.
        actual, expected = (
            json.dumps(served_config(server, model.name), indent=1) for server in (ours, theirs)
        )
        assert actual == expected
        assert ours.grpc.get_model_config(model.name) == theirs.grpc.get_model_config(model.name)


@pytest.mark.parametrize(
    ("line", "column", "advice"),
    [
        ("dynamic_bacthing {}", 1, "did you mean 'dynamic_batching'?"),
        ("instance_group { kind: CPU }", 24, "did you mean 'KIND_CPU'?"),
        ("max_queue_delay_microseconds: 100", 1, "valid inside 'dynamic_batching { }'"),
        ("default_model_filename: “model.onnx”", 25, "curly quote"),
        ("dynamic_batching { preferred_batch_size: 9 }", 20, "'max_batch_size' is 8"),
    ],
)
def test_a_mistake_is_shown_in_its_line(serve, line, column, advice):
    model = models.add_sub(config=line)
    number = model.config.splitlines().index(line) + 1
    log = serve.failing(model).log
    assert f"add_sub/config.pbtxt:{number}:{column}" in log
    assert advice in log
    assert f"\n      {line}\n      {'^':>{column}}" in log


def test_files_as_editors_save_them_load_alike(serve):
    savers = {
        "plain": str.encode,
        "bom": lambda text: text.encode("utf-8-sig"),
        "crlf": lambda text: text.replace("\n", "\r\n").encode(),
        "cr": lambda text: text.replace("\n", "\r").encode(),
        "pasted": lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        "ansi": lambda text: text.encode("cp1252"),
    }
    repository = []
    for name, save in savers.items():
        model = models.add_sub(name, config="# café\ninstance_group { name: 'g' count: 1 }")
        model.config = save(model.config)
        repository.append(model)
    server = serve(*repository)
    expected = served_config(server, "plain")
    assert expected["instance_group"][0]["name"] == "g"
    for name in savers:
        assert served_config(server, name) == expected | {"name": name}
