"""Fits small workflows with the NVTabular that is installed, and records what it makes of them.

README.md says how to run it. Each case becomes workflow/ and expected.json in VERSION/CASE/.
"""

import json
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import dask
import numpy as np
import nvtabular as nvt
import pandas as pd
import pyarrow as pa
from nvtabular import ops

HERE = Path(__file__).resolve().parent
IS_OLD = not hasattr(nvt.Workflow, "input_schema")
NAN, INF = float("nan"), float("inf")
WORDS = ["whelk", "limpet", "", "Wellhornschnecke, groß", "巻貝", "🐚", "razor clam"]
STRANGERS = ["Whelk", "whel", "whelk ", "巻", "a very long name that no fitted row has", "ß"]
IDS = [7, -3, 2**40, 0, 12, 2**63 - 1, -(2**63)]
FLOATS = [NAN, 0.0, -0.5, -1.0, -7.25, 3.0, 1e-30, 1e30, INF, -INF, 0.1, 41.5, NAN]
TYPES = {"b": "BOOL", "i": "INT", "u": "UINT", "f": "FP"}


def function(source):
    """A function whose pickle does not hold this file's path."""
    return eval(source, {})


def numbers(lists):
    """On pandas, 0.7.1 fails to categorify lists of integers."""
    return [[float(item) if IS_OLD else item for item in each] for each in lists]


def skewed(values, dtype=None):
    """28 rows: the first of seven values seven times, and the last once."""
    return pd.Series([value for i, value in enumerate(values) for _ in range(7 - i)], dtype=dtype)


def training():
    steps = np.arange(28)
    return pd.DataFrame(
        {
            "id": skewed(IDS, "int64"),
            "small": skewed([3, 1, 4, 5, 9, 2, 6], "int32"),
            "other": skewed([9, 8, 1, 7, 10, 11, 3], "int32"),
            "gappy": skewed([2, NAN, 5, 1.5, 0, -4, 8], "float64"),
            "word": skewed(WORDS),
            "holey": skewed(["a", "b", None, "c", "d", "e", "f"]),
            "tags": [WORDS[i % 5 : i % 5 + 1 + i % 3] for i in steps],
            "seen": numbers([5, 6, 70, 800][i % 3 : i % 3 + 1 + i % 2] for i in steps),
            "prices": [[0.5 * i, 2.0][: 1 + i % 2] for i in steps],
            "f32": np.where(steps % 9 == 4, NAN, steps**2 / 7).astype("float32"),
            "f64": np.where(steps % 8 == 3, NAN, steps * 1.1 - 9),
            "flat": np.full(28, 3.0, "float32"),
            "count": steps * 3 - 5,
        }
    )


def awkward():
    small = [3, 1, 4, 5, 9, 2, 6, 0, -1, 7, 2**31 - 1, -(2**31), 3]
    tags = [
        ["whelk"],
        [],
        ["巻貝", "?", "巻貝"],
        [""],
        [],
        WORDS,
        *[[word] for word in STRANGERS],
        [],
    ]
    return pd.DataFrame(
        {
            "id": [*IDS, 8, -1, 2**40 + 1, 2**63 - 2, 2**32 + 7, 7],
            "small": np.array(small, "int32"),
            "other": np.array([9, 8, 1, 7, 10, 11, 3, 4, 0, 12, -9, 6, 8], "int32"),
            "gappy": [2, NAN, 5, 1.5, 0, -4, 8, 1, 2.5, -0.0, INF, 1e300, NAN],
            "word": WORDS + STRANGERS,
            "holey": [*"abcdefg", "", "None", "A", "aa", "a", "f"],
            "tags": tags,
            "seen": numbers([[5], [], [800, 1, 70], [-5], [], *[[6, i] for i in range(7)], []]),
            "prices": [[1.5], [], [NAN, 0.0, -3.0], *[[value] for value in FLOATS[3:]]],
            "f32": np.array(FLOATS, "float32"),
            "f64": [*FLOATS[:-1], 1e300],
            "flat": np.array(FLOATS, "float32"),
            "count": [0, 1, -1, -2, 10, 11, 76, 2**24 + 1, 2**53 + 1, -(2**62), 2**62, 5, 4],
        }
    )


def films():
    return pd.DataFrame(
        {
            "small": np.array([3, 1, 4, 9, 7], "int32"),
            "title": ["Up", "巻貝", None, "", "Up"],
            "year": [2009, 1954, 1999, 2021, 1976],
            "score": np.array([8.25, NAN, 6.5, 1, 0], "float32"),
        }
    )


def in_arrow():
    """A workflow that was fitted on a GPU keeps its joined table as an Arrow table."""
    table = films().assign(genres=[["a", "b"], ["c"], [], ["b"], ["a", "c", "d"]])
    join = ops.JoinExternal(table, on="small", how="inner")
    join.cached_as = pa.concat_tables(
        [pa.Table.from_pandas(table).slice(*at) for at in [(0, 2), (2,)]]
    )
    return ["small"] >> join


def on_disk():
    """A table of several partitions is not kept in the pickle. Here a small one stands in."""
    films().to_parquet("films.parquet")
    table = nvt.Dataset("films.parquet", cpu=True)
    join = ops.JoinExternal(table, on="small", columns_ext=["small", "year"])
    join.cached_as = None
    return ["small"] >> join >> ops.FillMissing(-1)


def cases():
    """Each case's graph, as a function. A column is renamed where a case uses it twice."""

    def named(node, postfix):
        return node >> ops.Rename(postfix=postfix)

    floats = ["f32", "f64"]
    genres = pd.DataFrame({"small": np.int32([3, 1, 9]), "genres": [["a", "b"], ["c"], ["b"]]})
    twice = pd.DataFrame({"key": ["whelk", "🐚", "whelk", "whelk"], "size": [1.5, 2, 3, 1.5]})
    kinds = pd.DataFrame(
        {
            "word": pd.Series(["whelk", "limpet", "巻貝"], dtype="string"),
            "family": pd.Categorical(["snail", None, "shell"]),
            "legs": pd.Series([1, None, 0], dtype="Int32"),
            "tides": [np.array([1, 2]), np.array([3]), np.array([], "int64")],
        }
    )
    if not IS_OLD:
        del kinds["family"]  # which 23.8 cannot join
    pairs = pd.DataFrame({"small": np.int32([3, 3, 1]), "word": WORDS[:3], "both": [1, 2, 3]})
    hashed = ["id", "small", "gappy", "word", "f32"]
    result = {
        "categorify": lambda: (
            ["id", "small", "gappy", "word", "holey", "tags", "seen"] >> ops.Categorify()
        ),
        "categorify_limits": lambda: (
            (["id", "word"] >> ops.Categorify(freq_threshold=4, dtype="int32"))
            + (["small"] >> ops.Categorify(max_size=6))
        ),
        "categorify_joint": lambda: [["small", "other"], "word"] >> ops.Categorify(),
        "categorify_buckets": lambda: (
            (["small", "word"] >> ops.Categorify(num_buckets=5))
            + (
                ["id", "gappy"]
                >> ops.Categorify(num_buckets={"id": 7, "gappy": 3}, freq_threshold=3)
            )
        ),
        "numbers": lambda: (
            named([*floats, "count"] >> ops.FillMissing(), "_zero")
            + named(floats >> ops.FillMissing(0.1, add_binary_cols=True), "_tenth")
            + named(floats >> ops.FillMedian(add_binary_cols=True), "_median")
            + named([*floats, "count", "small"] >> ops.Clip(min_value=0, max_value=10), "_clip")
            + named(floats >> ops.Clip(max_value=0.1), "_below")
            + named(["count"] >> ops.Clip(min_value=0.5), "_above")
            + named([*floats, "count", "prices"] >> ops.LogOp(), "_log")
            + named([*floats, "count", "flat", "prices"] >> ops.Normalize(), "_normal")
            + named([*floats, "count", "flat"] >> ops.NormalizeMinMax(), "_range")
        ),
        "criteo": lambda: (
            (["small", "word"] >> ops.Categorify())
            + (
                floats
                >> ops.FillMissing()
                >> ops.Clip(min_value=0)
                >> ops.LogOp()
                >> ops.Normalize()
            )
        ),
        "hash_bucket": lambda: (
            (hashed >> ops.HashBucket(1000))
            + (["other", "holey"] >> ops.HashBucket({"other": 7, "holey": 2**31 - 1}))
        ),
        "rename": lambda: (
            (["id"] >> ops.Rename(name="user"))
            + (["word", "tags"] >> ops.Rename(f=function("lambda name: name.upper()")))
            + (floats >> ops.FillMissing(2))["f64"]
            + ["flat"]
        ),
        "join": lambda: (
            ["small"] >> ops.JoinExternal(films(), on="small") >> ops.Rename(postfix="_raw")
        ),
        "join_then": lambda: (
            (["small"] >> ops.JoinExternal(films(), on="small"))[["title", "year"]]
            >> ops.Categorify()
        ),
        "join_lists": lambda: (
            ["small", "seen"]
            >> ops.JoinExternal(genres, on=["small"], how="inner")
            >> ops.Categorify()
        ),
        "join_repeats": lambda: (
            ["word", "id"]
            >> ops.JoinExternal(
                twice.rename(columns={"key": "word"}), on="word", drop_duplicates_ext=True
            )
        ),
        "join_two_keys": lambda: ["small", "word"] >> ops.JoinExternal(pairs, on=["small", "word"]),
        "join_other_name": lambda: ["word"] >> ops.JoinExternal(twice[:2], on="word", on_ext="key"),
        "join_kinds": lambda: ["word"] >> ops.JoinExternal(kinds, on="word", how="inner"),
        "join_arrow": in_arrow,
        "join_file": on_disk,
        "lambda": lambda: ["f64"] >> ops.LambdaOp(function("lambda column: column * 2")),
        "combo": lambda: [["small", "other"]] >> ops.Categorify(encode_type="combo"),
    }
    if IS_OLD:
        result["categorify_start"] = lambda: ["word", "seen"] >> ops.Categorify(start_index=16)
    else:
        result["categorify_one_table"] = lambda: (
            ["small", "word"] >> ops.Categorify(single_table=True, out_path="tables")
        )
        result["numbers_32"] = lambda: floats >> ops.Normalize(out_dtype=np.float32)
    return result


def record(series):
    """A column as JSON. A list column has all its values in a row, and their offsets."""
    entry = {}
    values = series.to_numpy()
    if str(series.dtype).startswith("Int"):
        values = series.to_numpy("float64", na_value=NAN)
    if any(isinstance(value, (list, np.ndarray)) for value in values):
        entry["offsets"] = np.cumsum([0, *map(len, values)]).tolist()
        values = pd.Series([item for value in values for item in value]).to_numpy()
    if values.dtype == object:
        texts = [value if isinstance(value, str) else None for value in values]
        return {"type": "BYTES", "values": texts, **entry}
    bits = "" if values.dtype == bool else values.itemsize * 8
    return {"type": f"{TYPES[values.dtype.kind]}{bits}", "values": values.tolist(), **entry}


def write_expected(path, inputs, outputs):
    sides = []
    for side, frame in [("inputs", inputs), ("outputs", outputs)]:
        lines = [
            f'  "{name}": {json.dumps(record(frame[name]), ensure_ascii=False)}' for name in frame
        ]
        sides.append(f' "{side}": {{\n' + ",\n".join(lines) + "\n }")
    path.write_text("{\n" + ",\n".join(sides) + "\n}\n", encoding="utf-8")


def operators(node):
    yield node.op
    for parent in node.parents_with_dependencies:
        yield from operators(parent)


def make_case(folder, graph):
    workflow = nvt.Workflow(graph)
    workflow.fit(nvt.Dataset(training(), cpu=True))
    inputs = awkward()[sorted(workflow.input_dtypes)]
    outputs = workflow.transform(nvt.Dataset(inputs.copy(), cpu=True)).to_ddf().compute()
    for op in operators(workflow.output_node):
        if hasattr(op, "cached_as"):
            op._ext_cache = vars(op).pop("cached_as")
    workflow.save("workflow")
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree("workflow", folder / "workflow")
    if os.path.exists("films.parquet"):
        shutil.copy("films.parquet", folder / "workflow")
        # The pickle names this temporary folder. A name of the same length keeps it valid.
        saved, here = folder / "workflow" / "workflow.pkl", os.getcwd().encode()
        neutral = b"/elsewhere/saved".ljust(len(here), b"_")[: len(here)]
        saved.write_bytes(saved.read_bytes().replace(here, neutral))
    write_expected(folder / "expected.json", inputs, outputs)


def make_movielens(folder):
    """The notebook's workflow and export, on 300 made-up users and 200 films."""
    from tritonclient.grpc import model_config_pb2

    sys.modules["nvtabular.inference.triton.model_config_pb2"] = model_config_pb2
    import nvtabular.inference.triton as exporting

    random = np.random.RandomState(0)
    users, movies = np.arange(1, 301), np.arange(1, 201) * 7
    ratings = pd.DataFrame(
        {
            "userId": np.concatenate([users, random.choice(users, 1700)]),
            "movieId": np.concatenate([movies, random.choice(movies, 1800)]),
            "rating": random.randint(1, 11, 2000) / 2,
        }
    )
    cats = ["userId", "movieId"]
    label = nvt.ColumnSelector(["rating"]) >> function("lambda column: (column > 3).astype('int8')")
    workflow = nvt.Workflow((cats >> ops.Categorify(cat_cache="device")) + label)
    workflow.fit(nvt.Dataset(ratings, cpu=True))
    os.mkdir("trained")
    parameters = {
        "config": "/model/models/movielens/1/movielens.json",
        "slots": 2,
        "max_nnz": 2,
        "embedding_vector_size": 16,
        "n_outputs": 1,
    }
    exporting.export_hugectr_ensemble(
        workflow,
        "trained",
        parameters,
        "movielens",
        "models",
        ["rating"],
        cats=cats,
        max_batch_size=64,
    )
    os.remove("models/movielens_nvt/1/model.py")  # NVIDIA's code
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree("models", folder / "models")
    inputs = ratings[300:364].reset_index(drop=True)
    inputs.loc[[5, 63], "userId"] = [0, 10**12]
    inputs.loc[[6, 63], "movieId"] = [8, -7]
    outputs = workflow.transform(nvt.Dataset(inputs.copy(), cpu=True)).to_ddf().compute()
    write_expected(folder / "expected.json", inputs[cats], outputs[cats])


def main(wanted):
    warnings.simplefilter("ignore")
    dask.config.set(scheduler="synchronous")
    graphs = cases()
    for name in wanted or ["movielens"] * IS_OLD + list(graphs):
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            if name == "movielens":
                make_movielens(HERE / name)
            else:
                make_case(HERE / ("0.7.1" if IS_OLD else "23.8") / name, graphs[name]())
            os.chdir(HERE)


if __name__ == "__main__":
    main(sys.argv[1:])
