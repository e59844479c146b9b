"""Writes TensorFlow models and TensorFlow's own answers. It runs in an environment with TensorFlow.

python -I tensorflow_maker.py stored FOLDER   The small models of tests/e2e/data/tensorflow
python -I tensorflow_maker.py live FOLDER     Larger ones, for the slow tests
python -I tensorflow_maker.py config HEX...   ConfigProtos as TensorFlow reads them, as JSON
"""

import json
import os
import shutil
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.json_format import MessageToDict

v1 = tf.compat.v1
Spec = tf.TensorSpec
RANDOM = np.random.default_rng(7)
WORDS = ["whelk", "limpet", "cockle", "\u8c9d"]
TYPES = {
    "BOOL": tf.bool, "UINT8": tf.uint8, "UINT16": tf.uint16, "UINT32": tf.uint32,
    "UINT64": tf.uint64, "INT8": tf.int8, "INT16": tf.int16, "INT32": tf.int32, "INT64": tf.int64,
    "FP16": tf.float16, "FP32": tf.float32, "FP64": tf.float64, "BF16": tf.bfloat16,
    "BYTES": tf.string,
}  # fmt: skip


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def texts(*rows):
    return np.vectorize(str.encode, otypes=[object])(np.array(rows, object))


def extremes(name):
    dtype = TYPES[name]
    if name == "BYTES":
        return texts(["", "nul\0inside", "longer than a string's own cell can hold"])
    if name == "BOOL":
        return np.array([[True, False, False]])
    return np.array([[dtype.min, dtype.max, 1]], dtype.as_numpy_dtype)


def encode(arrays):
    """Each array with its data in hexadecimal, laid out as on the wire."""
    result = {}
    for name, value in sorted(arrays.items()):
        array = np.asarray(value, object if isinstance(value, bytes) else None)
        (datatype,) = (key for key, dtype in TYPES.items() if dtype == tf.as_dtype(array.dtype))
        if datatype == "BYTES":
            data = b"".join(struct.pack("<I", len(item)) + item for item in array.ravel())
        else:
            data = array.tobytes()
        result[name] = {"datatype": datatype, "shape": list(array.shape), "data": data.hex()}
    return result


def ask(path, signature="serving_default", **inputs):
    model = tf.saved_model.load(str(path))
    outputs = model.signatures[signature](**{k: tf.constant(v) for k, v in inputs.items()})
    return {"inputs": encode(inputs), "outputs": encode({k: v.numpy() for k, v in outputs.items()})}


def ask_session(session, fetches, **inputs):
    outputs = session.run(fetches, {f"{name}:0": value for name, value in inputs.items()})
    return {"inputs": encode(inputs), "outputs": encode(outputs)}


def signature(function, **specs):
    named = {name: Spec(shape, dtype, name) for name, (shape, dtype) in specs.items()}
    return tf.function(function, autograph=False).get_concrete_function(**named)


def table(words):
    path = Path("words.txt")  # relative, since the graph keeps the path that it is given
    path.write_text("\n".join(words))
    index = tf.lookup.TextFileIndex
    lines = tf.lookup.TextFileInitializer(
        str(path), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    return tf.lookup.StaticHashTable(lines, len(words))


def add_sub(path):
    def both(**given):
        a, b = given["INPUT0"], given["INPUT1"]
        return {"OUTPUT0": a + b, "OUTPUT1": a - b}

    rows = ([None, 16], tf.float32)
    tf.saved_model.save(tf.Module(), str(path), signature(both, INPUT0=rows, INPUT1=rows))
    denormal = np.full((1, 16), 1e-40, np.float32)
    return {
        "add_sub": ask(path, INPUT0=floats(3, 16), INPUT1=floats(3, 16)),
        "denormals": ask(path, INPUT0=denormal, INPUT1=denormal),
    }


def zoo(path):
    """One SavedModel with a signature for each thing to try."""
    model = tf.Module()
    model.table = table(WORDS)
    model.vectors = tf.Variable(floats(len(WORDS) + 1, 3))
    model.weights = tf.Variable(floats(3, 2))
    model.kept = tf.Variable(np.zeros(512, np.float32))

    def score(word, x):
        number = model.table.lookup(word)
        return {"id": number, "score": (tf.gather(model.vectors, number) + x) @ model.weights}

    def swap(x):
        before = model.kept.read_value()
        with tf.control_dependencies([before]):
            model.kept.assign(x)
        return {"before": before}

    def halve(n):
        _, steps = tf.while_loop(lambda n, _: n > 1, lambda n, steps: (n // 2, steps + 1), (n, 0))
        return {"steps": steps}

    def accumulate(x, start, total):
        return dict.fromkeys(["y", "next"], x + total + 100 * start)

    def sums(x, ends):
        return {"sum": tf.gather(tf.cumsum(x), ends - 1)}

    column, line = ([None, 1], tf.int32), ([None], tf.int32)
    signatures = {
        "serving_default": signature(score, word=([None], tf.string), x=([None, 3], tf.float32)),
        "types": signature(
            lambda **given: {f"{name}_out": value[:, ::-1] for name, value in given.items()},
            **{name: ([None, None], dtype) for name, dtype in TYPES.items()},
        ),
        "swap": signature(swap, x=([512], tf.float32)),
        "halve": signature(halve, n=([], tf.int32)),
        "accumulate": signature(accumulate, x=column, start=column, total=column),
        "sums": signature(sums, x=line, ends=line),
        "pick": signature(lambda i: {"y": tf.gather([10, 20, 30], i)}, i=line),
        "shapeless": signature(lambda x: {"y": -x}, x=(None, tf.float32)),
        "complex": signature(lambda x: {"z": tf.complex(x, x), "y": -x}, x=([None], tf.float32)),
    }
    tf.saved_model.save(model, str(path), signatures)
    return {
        "score": ask(path, word=texts("cockle", "mussel", "\u8c9d"), x=floats(3, 3)),
        "types": ask(path, "types", **{name: extremes(name) for name in TYPES}),
    }


def first_generation(path):
    """As TensorFlow 1 wrote them: two graphs, a variable by reference, an asset, a main op."""
    builder = v1.saved_model.Builder(str(path))
    for tags, factor in ((["serve"], 1.0), (["serve", "doubled"], 2.0)):
        with tf.Graph().as_default(), v1.Session() as session:
            word = v1.placeholder(tf.string, [None], "word")
            offset = v1.placeholder_with_default([0.5], [None], "offset")
            prices = v1.Variable(floats(len(WORDS) + 1), name="prices", use_resource=False)
            price = tf.gather(prices, table(WORDS).lookup(word)) * factor + offset
            predict = v1.saved_model.predict_signature_def(
                {"word": word, "offset": offset}, {"price": price}
            )
            parts = {
                "signature_def_map": {"predict": predict},
                "assets_collection": v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
                "main_op": v1.tables_initializer(),
            }
            if factor == 1:
                session.run(prices.initializer)
                builder.add_meta_graph_and_variables(session, tags, **parts)
            else:
                builder.add_meta_graph(tags, **parts)
    builder.save()

    def answer(tags, **inputs):
        with tf.Graph().as_default(), v1.Session() as session:
            predict = v1.saved_model.load(session, tags, str(path)).signature_def["predict"]
            return ask_session(session, {"price": predict.outputs["price"].name}, **inputs)

    return {
        "old": answer(["serve"], word=texts("limpet", "clam")),
        "old_doubled": answer(["serve", "doubled"], word=texts("whelk"), offset=floats(1)),
    }


def graphdef(path):
    soft = v1.ConfigProto(allow_soft_placement=True)
    with tf.Graph().as_default() as graph, v1.Session(config=soft) as session:
        a, b = (v1.placeholder(tf.int32, [None, 16], name) for name in ("INPUT0", "INPUT1"))
        scale = v1.placeholder_with_default(1, None, "scale")
        with tf.device("/gpu:0"):
            tf.multiply(a + b, scale, "OUTPUT0")
        tf.split(tf.subtract(a, b, "OUTPUT1"), 2, axis=1, name="halves")
        count = v1.Variable([40], name="count", use_resource=False)
        v1.assign_add(count, v1.placeholder(tf.int32, [1], "step"), name="counted")
        v1.global_variables_initializer()
        path.write_bytes(graph.as_graph_def().SerializeToString())
        first, second = RANDOM.integers(-99, 99, (2, 2, 16), np.int32)
        fetches = {"OUTPUT0": "OUTPUT0:0", "OUTPUT1": "OUTPUT1:0", "halves:1": "halves:1"}
        return {"graphdef": ask_session(session, fetches, INPUT0=first, INPUT1=second)}


def custom(path):
    """y = Negative(x), an operation that TensorFlow lacks."""
    graph = v1.GraphDef()
    graph.node.add(name="x", op="Placeholder").attr["dtype"].type = tf.int32.as_datatype_enum
    graph.node.add(name="y", op="Negative", input=["x"])
    path.write_bytes(graph.SerializeToString())


def stored(folder):
    custom(folder / "custom.graphdef")
    return (
        add_sub(folder / "add_sub.savedmodel")
        | zoo(folder / "zoo.savedmodel")
        | first_generation(folder / "old.savedmodel")
        | graphdef(folder / "add_sub.graphdef")
    )


def convnet(folder):
    """A Keras network with a residual branch, exported and also frozen."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    layers = tf.keras.layers
    image = tf.keras.Input((32, 32, 3), name="image")
    x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(16, 3, padding="same")(image)))
    x = layers.MaxPool2D()(x + layers.SeparableConv2D(16, 3, padding="same")(x))
    x = layers.Dense(10, activation="softmax")(layers.Dropout(0.5)(layers.Flatten()(x)))
    model = tf.keras.Model(image, {"classes": x})
    model.set_weights([w + 0.05 * np.abs(floats(*w.shape)) for w in model.get_weights()])
    model.export(str(folder / "convnet.savedmodel"), verbose=False)

    images = floats(4, 32, 32, 3)
    keras = {"inputs": encode({"image": images})}
    answer = model(images)["classes"].numpy()
    function = signature(
        lambda image: model(image)["classes"], image=([None, 32, 32, 3], "float32")
    )
    frozen = convert_variables_to_constants_v2(function).graph.as_graph_def()
    (folder / "convnet.graphdef").write_bytes(frozen.SerializeToString())
    return {
        "convnet": keras | {"outputs": encode({"classes": answer})},
        "frozen": keras | {"outputs": encode({"Identity": answer})},
    }


def reader(path):
    """Splits sentences, looks their words up in an asset, and averages the words' vectors."""
    words = [f"w{number}" for number in range(5000)]
    model = tf.Module()
    model.table = table(words)
    model.vectors = tf.Variable(floats(len(words) + 1, 32))

    def read(text):
        split = tf.strings.split(tf.strings.lower(text))
        vectors = tf.gather(model.vectors, model.table.lookup(split))
        joined = tf.strings.reduce_join(split, axis=1, separator="\0")
        return {"mean": tf.reduce_mean(vectors, axis=1), "joined": joined}

    tf.saved_model.save(model, str(path), signature(read, text=([None], tf.string)))
    lines = [" ".join(f"W{n}" for n in RANDOM.integers(0, 6000, size)) for size in (1, 7, 900, 30)]
    return {"reader": ask(path, text=texts(*lines))}


def live(folder):
    return convnet(folder) | reader(folder / "reader.savedmodel")


def main(job, *arguments):
    if job == "config":
        configs = (v1.ConfigProto.FromString(bytes.fromhex(text)) for text in arguments)
        print(json.dumps([MessageToDict(c, preserving_proto_field_name=True) for c in configs]))
        return
    folder = Path(arguments[0]).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    for earlier in folder.glob("*.savedmodel"):
        shutil.rmtree(earlier)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        answers = {"stored": stored, "live": live}[job](folder)
        os.chdir(folder)
    (folder / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
