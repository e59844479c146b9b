"""Writes cases.npz: small nets, a request for each, and real Caffe2's answers. From the root:

PYTHONPATH=.:tests/e2e .deps/python/test/bin/python tests/e2e/data/caffe2/make.py
"""

import numpy as np

from harness import netdefs
from harness.netdefs import Draft, single

NCHW, NHWC = (2, 4, 7, 6), (2, 7, 6, 4)
LAST = {"order": "NHWC"}
UNEVEN = {"pad_t": 0, "pad_l": 1, "pad_b": 2, "pad_r": 0}


def convolutions():
    def conv(name, filters, shape=NCHW, **arguments):
        return single(f"conv_{name}", "Conv", shape, filters, filters[:1], **arguments)

    square, wide = (3, 4, 3, 3), (3, 4, 2, 3)
    yield single("conv_no_bias", "Conv", NCHW, square, kernel=3)
    yield conv("stride_pad", square, kernel=3, stride=2, pad=1)
    yield conv("dilation", square, kernel=3, dilation=2, pad=2)
    yield conv("lists", wide, kernels=[2, 3], strides=[1, 2], pads=[1, 0, 2, 1], dilations=[2, 1])
    named = {"stride_h": 2, "stride_w": 1, "dilation_h": 1, "dilation_w": 2}
    yield conv("named", wide, kernel_h=2, kernel_w=3, **named, **UNEVEN)
    yield conv("groups", (6, 2, 3, 3), kernel=3, group=2)
    yield conv("depthwise", (4, 1, 3, 3), kernel=3, group=4, pad=1)
    yield conv("nhwc", (3, 2, 3, 4), NHWC, kernels=[2, 3], **UNEVEN, **LAST)
    yield conv("nhwc_groups", (6, 3, 3, 2), NHWC, kernel=3, group=2, **LAST)
    yield conv("valid", square, kernel=3, stride=2, legacy_pad=1)
    yield conv("same", square, kernel=3, stride=2, legacy_pad=2)
    yield conv("same_even", (3, 4, 2, 2), kernel=2, legacy_pad=2)
    yield conv("same_sparse", (3, 4, 1, 1), kernel=1, stride=4, legacy_pad=2)
    yield conv("caffe", square, kernel=3, stride=2, pad=1, legacy_pad=3)
    yield conv("1d", (3, 4, 3), (2, 4, 9), kernels=[3], pads=[1, 2], strides=[2])
    yield conv("3d", (3, 2, 2, 3, 2), (2, 2, 3, 4, 5), kernels=[2, 3, 2], pads=[1, 0, 1, 0, 1, 0])
    yield conv("hints", square, kernel=3, use_cudnn=1, exhaustive_search=0, ws_nbytes_limit=64)


def pools():
    variants = {
        "plain": {"kernel": 2, "stride": 2},
        "pad": {"kernel": 3, "stride": 2, "pad": 1},
        "uneven": {"kernel": 3, **UNEVEN},
        "lists": {"kernels": [3, 2], "strides": [2, 1], "pads": [2, 1, 1, 0]},
        "whole": {"kernel_h": 7, "kernel_w": 6},
        "global": {"global_pooling": 1},
        "global_from_caffe": {"global_pooling": 1, "kernel": 0, "stride": 1, "legacy_pad": 3},
        "valid": {"kernel": 3, "stride": 2, "legacy_pad": 1},
        "same": {"kernel": 3, "stride": 2, "legacy_pad": 2},
        "caffe": {"kernel": 3, "stride": 2, "legacy_pad": 3},
        "caffe_pad": {"kernel": 3, "stride": 2, "pad": 1, "legacy_pad": 3},
        "caffe_drops_last": {"kernel": 2, "stride": 2, "pad": 1, "legacy_pad": 3},
    }
    for short, kind in {"max": "MaxPool", "average": "AveragePool"}.items():
        for name, arguments in variants.items():
            yield single(f"{short}_{name}", kind, NCHW, **arguments)
        for name in ("uneven", "global", "caffe_pad"):
            yield single(f"{short}_nhwc_{name}", kind, NHWC, **variants[name], **LAST)
        yield single(f"{short}_1d", kind, (2, 3, 9), kernels=[3], strides=[2], pads=[1, 1])
        yield single(f"{short}_3d", kind, (2, 2, 3, 4, 5), kernels=[2, 3, 2], strides=[1, 1, 2])
    for name in ("pad", "same", "caffe_pad"):
        counted = variants[name] | {"count_include_pad": 1}
        yield single(f"average_counted_{name}", "AveragePool", NCHW, **counted)


def batch_norm(draft, x, y, channels, **arguments):
    parts = [draft.random(channels) for _ in range(3)] + [draft.positive(channels)]
    return draft.add("SpatialBN", [x, *parts], y, is_test=1, **arguments)


def layers():
    for name, shape, arguments in [
        ("plain", NCHW, {}),
        ("epsilon", NCHW, {"epsilon": 0.5, "momentum": 0.9}),
        ("nhwc", NHWC, LAST),
        ("1d", (2, 4, 5), {}),
    ]:
        draft = Draft(f"bn_{name}")
        yield draft.case(batch_norm(draft, draft.input(shape), "y", 4, **arguments))
    yield single("fc_plain", "FC", (2, 5), (3, 5), (3,))
    yield single("fc_image", "FC", (2, 2, 3, 2), (3, 12), (3,))
    yield single("fc_axis", "FC", (2, 4, 3, 2), (3, 6), (3,), axis=2)
    yield single("fc_axis_last", "FC", (2, 4, 5), (3, 5), (3,), axis=-1)
    yield single("fc_axis_0", "FC", (2, 5), (3, 10), (3,), axis=0)
    yield single("fc_axis_w", "FC", (2, 5, 1, 1), (1, 1, 3, 5), (3,), axis_w=3)
    yield single("softmax_rows", "Softmax", (2, 5))
    yield single("softmax_image", "Softmax", (2, 2, 3, 2))
    yield single("softmax_pooled", "Softmax", (2, 5, 1, 1))
    yield single("softmax_axis", "Softmax", (2, 2, 3, 2), axis=2)
    yield single("softmax_last", "Softmax", (2, 2, 3), axis=-1)
    lrn = {"size": 3, "alpha": 0.5, "beta": 0.75}
    yield single("lrn_plain", "LRN", NCHW, outputs=["y", "scale"], **lrn)
    yield single("lrn_nhwc_bias", "LRN", NHWC, bias=2.0, **lrn, **LAST)
    yield single("dropout", "Dropout", (2, 5), outputs=["y", "mask"], is_test=1, ratio=0.7)
    yield single("relu", "Relu", (2, 5), order="NCHW")
    yield single("relu_in_place", "Relu", (2, 5), outputs=["x"])
    yield single("clip_both", "Clip", (2, 9), min=-0.25, max=0.5)
    yield single("clip_min", "Clip", (2, 9), min=0.125)
    yield single("clip_max", "Clip", (2, 9), max=0.125)
    for axis in (None, 0, 2, 3):
        given = {} if axis is None else {"axis": axis}
        yield single(f"flatten_{axis}".lower(), "Flatten", (2, 3, 4), **given)
    yield single("shuffle", "ChannelShuffle", (2, 6, 2, 3), group=2, kernel=1)
    yield single("shuffle_nhwc", "ChannelShuffle", (2, 2, 3, 6), group=3, **LAST)


def combinations():
    x = (2, 3, 3, 3)  # equal sizes, so that a wrong axis gives wrong values
    for kind in ("Add", "Mul"):
        name = kind.lower()
        yield single(f"{name}_channels", kind, x, (3,), broadcast=1, axis=1)
        yield single(f"{name}_suffix", kind, x, (3, 3), broadcast=1)
        yield single(f"{name}_middle", kind, x, (3, 1), broadcast=1, axis=1)
        yield single(f"{name}_scalar", kind, (2, 3), (1, 1, 1), broadcast=1)
        yield single(f"{name}_letter", kind, x, (3,), broadcast=1, axis_str="H")
        yield single(f"{name}_numpy", kind, (2, 1, 4), (3, 1))
    for dtype in ("float32", "float64", "int32", "int64"):
        draft = Draft(f"arithmetic_{dtype}")
        a, b = (draft.input((2, 3), name, dtype) for name in "ab")
        draft.add(
            "Mul", [draft.add("Add", [a, b], "c"), draft.weight("w", draft.values(3, dtype))], "c"
        )
        yield draft.case(draft.add("Sum", ["c", a, b], "y"), "c")
    yield single("sum_one", "Sum", (2, 3))
    for name, other, arguments in [
        ("channels", (2, 1, 3, 3), {}),
        ("nhwc", (2, 3, 3, 1), LAST),
        ("axis", (2, 3, 2, 3), {"axis": 2}),
        ("negative", (2, 3, 3, 2), {"axis": -1}),
        ("stacked", x, {"axis": 2, "add_axis": 1}),
    ]:
        draft = Draft(f"concat_{name}")
        parts = [draft.input(x), draft.input(other, "z"), "x"]
        yield draft.case(draft.add("Concat", parts, ["y", "sizes"], **arguments))


def fills():
    for packed in (False, True):
        draft = Draft(f"fills_{'packed' if packed else 'unpacked'}", packed)
        given = [
            draft.weight("floats", draft.values((2, 3))),
            draft.weight("doubles", draft.values((3, 2), np.float64)),
            draft.weight("ints", np.array([-(2**31), 2**31 - 1, 0], np.int32)),
            draft.weight("longs", np.array([[-(2**63), 2**63 - 1, -1]])),
            draft.weight("bools", np.array([True, False, True])),
            draft.weight("bytes", np.array([[0, 255], [128, 7]], np.uint8)),
            draft.weight("texts", np.array([b"whelk", b"", b"\xff\x01"], object)),
            draft.init.add("GivenTensorFill", [], "typed", shape=[2], values=[4, -5], dtype=2),
        ]
        yield draft.case(draft.add("Relu", [draft.input((2, 2))], "y"), *given)
    draft = Draft("fills_constant")
    constants = {
        "zeros": {},
        "halves": {"value": 0.5},
        "ints": {"value": -3, "dtype": 2},
        "longs": {"value": 2**40, "dtype": 10},
        "guessed": {"value": 7},
        "doubles": {"value": 0.25, "dtype": 13},
        "bools": {"value": 1, "dtype": 5},
        "bytes": {"value": 200, "dtype": 6},
        "texts": {"value": "whelk", "dtype": 4},
    }
    for name, arguments in constants.items():
        draft.init.add("ConstantFill", [], name, shape=[2, 3], **arguments)
    draft.net.external_inputs += constants
    draft.add("ConstantFill", [draft.input((2, 3))], "alike", value=1.5)
    yield draft.case(draft.add("Add", ["x", "halves"], "y"), "alike", *constants)


def networks():
    """Each has the batch as the first size of every tensor."""
    for order in ("NCHW", "NHWC"):
        draft = Draft(f"net_residual_{order.lower()}")

        def conv(x, y, channels, draft=draft, order=order):
            filters = (8, channels, 3, 3) if order == "NCHW" else (8, 3, 3, channels)
            draft.add("Conv", [x, draft.random(*filters)], f"{y}_c", kernel=3, pad=1, order=order)
            return batch_norm(draft, f"{y}_c", y, 8, order=order)

        draft.input((3, 3, 6, 6) if order == "NCHW" else (3, 6, 6, 3), "gpu_0/data")
        draft.add("Relu", [conv("gpu_0/data", "a", 3)], "a")
        draft.add("MaxPool", ["a"], "b", kernel=3, stride=2, pad=1, order=order)
        draft.add("Relu", [draft.add("Sum", [conv("b", "c", 8), "b"], "c")], "c")
        draft.add("AveragePool", ["c"], "d", kernel=3, order=order)
        draft.add("FC", ["d", draft.random(5, 8), draft.random(5)], "e")
        yield draft.case(draft.add("Softmax", ["e"], "gpu_0/softmax"), "b")

    draft = Draft("net_dense")
    batch_norm(draft, draft.input((3, 4, 5, 5)), "a", 4)
    draft.add("Mul", ["a", draft.random(4)], "a", broadcast=1, axis=1)
    draft.add("Add", ["a", draft.random(4)], "a", broadcast=1, axis=1)
    draft.add("Conv", [draft.add("Relu", ["a"], "a"), draft.random(2, 4, 1, 1)], "b", kernel=1)
    draft.add("Dropout", [draft.add("Concat", ["x", "b"], ["c", "_c"])], ["c", "_m"], is_test=1)
    draft.add("AveragePool", ["c"], "d", global_pooling=1)
    yield draft.case(draft.add("Softmax", ["d"], "y"))

    draft = Draft("net_odd_blobs")
    draft.init.add("ConstantFill", [], "t1", shape=[1])  # an exporter's stand-in for the input
    draft.init.add("Mul", [draft.random(4), draft.random(4)], "made")
    draft.net.external_inputs += ["made", "never_used"]
    draft.init.add("ConstantFill", [], "never_used", shape=[1])
    draft.add("Add", [draft.input((3, 4), "t1"), "made"], "t2")
    draft.add("Dropout", ["t2"], "twin", is_test=1)
    draft.add("Mul", [draft.add("Relu", ["t2"], "t3"), "t2"], "t3")
    yield draft.case("t1", "t2", "twin", "t3")


def cases():
    groups = (convolutions, pools, layers, combinations, fills, networks)
    return [case for group in groups for case in group()]


def main():
    answered = cases()
    netdefs.ask_caffe2(answered)
    errors = {case.name: case.error for case in answered if case.error}
    assert not errors, errors
    netdefs.save(netdefs.STORED, answered, np.savez_compressed)


if __name__ == "__main__":
    main()
