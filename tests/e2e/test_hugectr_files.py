"""How a hugectr model finds its files: ps.json of each release, parameters, and large tables."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from harness import hugectr
from harness.hugectr import NETWORK_FILE, Export, Samples, ps_json, sparse_file
from harness.hugectr_networks import connected, layer, pooled, table
from harness.models import repository

EXPLICIT = "--model-control-mode=explicit"
DEFAULTS = "default_value_for_each_table"


def export_of(name, defaults=(0, 0), **options):
    layers = [*pooled(1, table(2, 3), table(1, 2, "mean")), connected("all", "y", 4)]
    export = Export(name, layers, **options)
    for own, default in zip(export.tables, defaults, strict=True):
        own.default = default
    return export


def check(export, server):
    export.check(server, export.draw(40))


V3_2 = {
    "db_type": "local",
    "redis_ip": "",
    "rocksdb_path": "",
    "cache_size_percentage_redis": "0.5",
}
V3_2_1_ENTRY = {
    "max_batch_size": "64",
    "num_of_worker_buffer_in_pool": "4",
    "num_of_refresher_buffer_in_pool": "1",
    "cache_refresh_percentage_per_iteration": "0.2",
    "deployed_device_list": ["0"],
}
V3_3 = {"cpu_memory_db": {}, "distributed_db": {}, "persistent_db": {}, "update_source": {}}
V3_7_ENTRY = {
    "max_batch_size": 64,
    "gpucache": True,
    "maxnum_catfeature_query_per_table_per_sample": [6, 3],
    "embedding_vecsize_per_table": [3, 2],
    "embedding_table_names": ["users", "films"],
    "slot_num": 3,
}
# The keys of the whole file and of an entry that have no effect, the defaults, and their meaning.
RELEASES = {
    "v3.1": ({}, {}, None, (0, 0)),
    "v3.2": (V3_2, {}, None, (0, 0)),
    "v3.2.1": (V3_2, V3_2_1_ENTRY, ["0.5", "-2.0"], (0.5, -2)),
    "v3.3": (V3_3, V3_2_1_ENTRY | {"gpucache": "true"}, [0.25, "1"], (0.25, 1)),
    "v3.4": ({"volatile_db": {"type": "hash_map"}}, V3_2_1_ENTRY, [0.5], (0.5, 0.5)),
    "v3.7": ({"volatile_db": {}}, V3_7_ENTRY, [1, 2, 3], (1, 1)),
    "23.06": ({}, V3_7_ENTRY | {"embedding_cache_type": "dynamic", "init_ec": True}, [], (0, 0)),
}


@pytest.mark.parametrize("release", RELEASES)
def test_ps_json_of_each_release(serve, tmp_path, release):
    whole, entry, defaults, meaning = RELEASES[release]
    export = export_of("m", meaning)
    own = export.paths() | entry | ({} if defaults is None else {DEFAULTS: defaults})
    flag = ps_json(
        tmp_path / "ps.json", export_of("absent").paths(), own, supportlonglong=True, **whole
    )
    server = serve(export.model({}), flags=[flag])
    check(export, server)
    reported = re.findall(r"ps.json' these have no effect: (.*?)\. ", server.log)
    assert reported == [", ".join([*whole, *entry])] * bool(whole or entry)
    assert ("has 3 values for 2 tables" in server.log) == (release == "v3.7")


@pytest.mark.parametrize("long_keys", [True, False])
def test_the_oldest_release_names_the_files_in_the_network(serve, long_keys):
    export = export_of("m", (0, 0.75), records=True, long_keys=long_keys)
    paths = export.paths()
    export.tables[1].layer["sparse_embedding_hparam"]["default_emb_vec_value"] = 0.75
    export.network["inference"] = {
        "max_batchsize": 64,
        "dense_model_file": paths["dense_file"],
        "sparse_model_file": paths["sparse_files"],
    }
    flags = [f"--backend-config=hugectr,m={paths['network_file']}"]
    flags += ["--backend-config=hugectr,supportlonglong=true"] * long_keys
    check(export, serve(export.model({}), flags=flags))


NOTEBOOK = {"slots": 3, "max_nnz": 2, "des_feature_num": 1, "label_dim": 4, "gpucache": "true"}


def test_paths_and_parameters_are_explained(serve, tmp_path):
    moved, elsewhere, relative = map(export_of, ("moved", "elsewhere", "relative"))
    short = export_of("short", long_keys=False)
    stale = Export("stale", elsewhere.network["layers"])
    stale.name = "elsewhere"
    folder = repository(
        tmp_path / "models",
        moved.model(NOTEBOOK | {"config": moved.paths()["network_file"]}),
        stale.model({"slots": 10, "config": "/old.json", "colour": "sand"}),
        relative.model({}),
        short.model({"embeddingkey_long_type": "true"}),
    )
    entries = [moved.paths(), relative.paths("."), short.paths(folder)]
    entries.append(elsewhere.paths(repository(tmp_path / "store", elsewhere.model())))
    ps_json(folder / "ps.json", *entries, supportlonglong=True)
    server = serve(flags=[f"--model-repository={folder}"])
    for export in (moved, elsewhere, relative, short):
        check(export, server)

    for line in (
        f"'moved': there is no --backend-config=hugectr,ps=PATH, so it uses '{folder}/ps.json'",
        *(
            f"'moved': there is no '/model/models/moved/{file}', so it uses '{folder}/moved/{file}'"
            for file in (NETWORK_FILE, hugectr.DENSE_FILE, sparse_file(0), sparse_file(1))
        ),
        "'moved': these parameters have no effect on a CPU: max_nnz, gpucache",
        "'elsewhere': parameter 'slots' is 10, which has no effect",
        "'elsewhere': parameter 'config' has no effect",
        "'short': parameter 'embeddingkey_long_type' is true, which has no effect",
        f"'short': supportlonglong in '{folder}/ps.json' has no effect; the keys have 32 bits",
    ):
        assert line in server.log
    assert re.search(r"'elsewhere'.*'colour'.*no effect", server.log)
    assert not re.search(
        r"'(elsewhere|relative|short)': there is no '|'moved': parameter", server.log
    )


def test_a_reload_reads_the_new_ps_json_and_files(serve, tmp_path):
    old, new = export_of("m"), export_of("newer", (3, 4))
    new.name = "m"
    folder = repository(tmp_path / "models", old.model({}))
    flag = ps_json(tmp_path / "ps.json", old.paths())
    server = serve(flags=[f"--model-repository={folder}", flag, EXPLICIT, "--load-model=m"])
    for name, content in new.files().items():
        (folder / "m" / name).write_bytes(content.encode() if name == NETWORK_FILE else content)
    ps_json(tmp_path / "ps.json", new.paths() | {DEFAULTS: [3, 4]})
    check(old, server)
    server.http.load_model("m")
    check(new, server)

    old_defaults = export_of("newer")
    old_defaults.name = "m"
    ps_json(tmp_path / "ps.json", old_defaults.paths())
    server.http.load_model("m")  # its folder is unchanged
    check(new, server)
    server.http.unload_model("m")
    server.http.load_model("m")
    check(old_defaults, server)


def test_each_version_has_the_files_of_its_own_folder(serve):
    first, second = export_of("m"), export_of("other")
    model = first.model(config="version_policy { all {} }")
    model.files |= {f"2{name[1:]}": content for name, content in second.files().items()}
    server = serve(model)
    for version, export in enumerate((first, second), 1):
        samples = export.draw(3)
        reply = server.infer(f"m/versions/{version}", hugectr.body(export.arrays(samples)))
        hugectr.assert_scores(hugectr.scores_of(reply), export.scores(samples))


def test_without_its_moments_batch_norm_is_served_with_a_warning(serve):
    normal = layer("BatchNorm", "flat0", "y", bn_param={"eps": 1e-5})
    export = Export("m", [*pooled(0, table(1, 4)), normal])
    model = export.model()
    del model.files[hugectr.MOMENTS_FILE]
    export.weights.moments = [np.array([[0] * 4, [1] * 4])]
    server = serve(model)
    check(export, server)
    assert "ntp.json', so its BatchNorm layers use mean 0 and variance 1" in server.log


class Large:
    """A model whose vectors are 2 GiB of holes, but for a few rows."""

    ROWS = 1 << 21
    WIDTH = 256

    def __init__(self, serve, folder):
        keys = [0, 77, self.ROWS // 2, self.ROWS - 1]
        self.export = Export("large", pooled(0, table(1, self.WIDTH)), keys=keys)
        self.vectors = self.export.model().write(folder) / sparse_file(0) / "emb_vector"
        np.arange(self.ROWS, dtype="<i8").tofile(self.vectors.with_name("key"))
        self.write(self.vectors)
        self.server = serve(flags=[f"--model-repository={folder}", EXPLICIT, "--load-model=large"])

    def write(self, path):
        (own,) = self.export.tables
        with path.open("wb") as file:
            for key, vector in zip(own.keys, own.vectors, strict=True):
                os.pwrite(file.fileno(), vector.tobytes(), key * vector.nbytes)

    def ask(self):
        samples = Samples(np.zeros((1, 0), "f4"), [[[[self.ROWS - 1]]]])
        return self.server.infer("large", hugectr.body(self.export.arrays(samples)))


@pytest.fixture
def large(serve, tmp_path):
    made = Large(serve, tmp_path / "models")
    yield made
    made.vectors.unlink()
    made.vectors.with_name("key").unlink()


def test_a_large_table_stays_on_the_disk(large):
    check(large.export, large.server)
    status = Path(f"/proc/{large.server.process.pid}/status").read_text()
    assert int(re.search(r"VmRSS:\s+(\d+) kB", status)[1]) < 512 << 10


def test_a_large_table_may_be_replaced_but_not_written_to(large):
    new = large.vectors.with_name("new")
    large.write(new)
    new.replace(large.vectors)
    check(large.export, large.server)
    large.server.http.load_model("large")

    os.truncate(large.vectors, 0)
    for _ in range(2):  # each is a fault in the mapping
        assert f"'{large.vectors}' has been written to since" in large.ask().error
    large.export.tables[0].vectors *= 2
    large.write(large.vectors)
    assert "Load the model again" in large.ask().error
    large.server.http.load_model("large")
    check(large.export, large.server)
