"""Network JSONs with the structure of HugeCTR's samples, but narrower. Each is a list of layers.

The data layer's dense features are `dense`, and the tables' results `table0`, `table1` and so on.
"""

DISTRIBUTED = "DistributedSlotSparseEmbeddingHash"
LOCALIZED = "LocalizedSlotSparseEmbeddingHash"
ONE_HOT = "LocalizedSlotSparseEmbeddingOneHot"


def layer(kind, bottom, top, **more):
    """Several names are separated by spaces."""
    bottom, top = (names.split() if " " in names else names for names in (bottom, top))
    return {"type": kind, "bottom": bottom, "top": top, **more}


def table(slots, width, combiner="sum", kind=DISTRIBUTED, **more):
    return slots, kind, {"embedding_vec_size": width, "combiner": combiner, **more}


def inputs(dense_width, *tables, labels=1):
    data = {
        "type": "Data",
        "label": {"top": "label", "label_dim": labels},
        "dense": {"top": "dense", "dense_dim": dense_width},
        "sparse": [
            {"top": f"keys{i}", "slot_num": slots, "nnz_per_slot": [3] * slots}
            for i, (slots, _, _) in enumerate(tables)
        ],
    }
    return [data] + [
        layer(kind, f"keys{i}", f"table{i}", sparse_embedding_hparam=settings)
        for i, (_, kind, settings) in enumerate(tables)
    ]


def connected(bottom, top, width):
    return layer("InnerProduct", bottom, top, fc_param={"num_output": width})


def tower(bottom, top, *widths, dropout=True):
    layers = []
    for i, width in enumerate(widths):
        layers += [
            connected(layers[-1]["top"] if layers else bottom, f"{top}_fc{i}", width),
            layer("ReLU", f"{top}_fc{i}", f"{top}_relu{i}"),
            *[layer("Dropout", f"{top}_relu{i}", f"{top}_dropout{i}", rate=0.5)] * dropout,
        ]
    layers[-1]["top"] = top
    return layers


def flat(bottom, top, width):
    return layer("Reshape", bottom, top, leading_dim=width)


def loss(bottom):
    return layer("BinaryCrossEntropyLoss", f"{bottom} label", "loss")


def score(bottom):
    return [connected(bottom, "logit", 1), loss("logit")]


def movielens():
    return [
        *inputs(0, table(2, 16, kind=LOCALIZED)),
        flat("table0", "flat", 32),
        *tower("flat", "deep", 128, 128, dropout=False),
        *score("deep"),
    ]


def dlrm():
    return [
        *inputs(13, table(26, 16, kind=ONE_HOT)),
        *tower("dense", "bottom", 64, 32, 16, dropout=False),
        layer("Interaction", "bottom table0", "pairs"),
        *tower("pairs", "deep", 64, 64, 32, dropout=False),
        *score("deep"),
    ]


def dcn(**more):
    return [
        *inputs(13, table(26, 4)),
        flat("table0", "flat", 104),
        layer("Concat", "flat dense", "all"),
        layer("Slice", "all", "left right", ranges=[[0, 117], [0, 117]]),
        layer("MultiCross", "left", "crossed", mc_param={"num_layers": 6, **more}),
        *tower("right", "deep", 64, 64),
        layer("Concat", "deep crossed", "both"),
        *score("both"),
    ]


def wide_and_deep():
    return [
        *inputs(13, table(1, 1), table(26, 8, "mean")),
        flat("table1", "flat", 208),
        flat("table0", "wide", 1),
        layer("Concat", "flat dense", "all"),
        *tower("all", "deep", 64, 64),
        connected("deep", "narrow", 1),
        layer("Add", "narrow wide", "logit"),
        loss("logit"),
    ]


def deepfm():
    return [
        *inputs(13, table(26, 5)),
        flat("table0", "by_slot", 5),
        layer("Slice", "by_slot", "factors terms", ranges=[[0, 4], [4, 5]]),
        flat("factors", "flat_factors", 104),
        flat("terms", "flat_terms", 26),
        layer("Slice", "dense", "dense0 dense1", ranges=[[0, 13], [0, 13]]),
        layer("WeightMultiply", "dense0", "dense_factors", weight_dims=[13, 4]),
        layer("WeightMultiply", "dense1", "dense_terms", weight_dims=[13, 1]),
        layer("Concat", "flat_factors dense_factors", "all"),
        layer("Slice", "all", "left right", ranges=[[0, 156], [0, 156]]),
        *tower("left", "deep", 40, 40, 40),
        connected("deep", "narrow", 1),
        layer("FmOrder2", "right", "pairs", out_dim=4),
        layer("ReduceSum", "pairs", "second_order", axis=1),
        layer("Concat", "flat_terms dense_terms", "all_terms"),
        layer("ReduceSum", "all_terms", "first_order", axis=1),
        layer("Add", "narrow second_order first_order", "logit"),
        loss("logit"),
    ]


def ncf():
    """Like the sample, it has a dense feature that nothing reads, and slices that skip columns."""
    return [
        *inputs(1, table(2, 24)),
        flat("table0", "flat", 48),
        layer("Slice", "flat", "left right", ranges=[[0, 31], [32, 47]]),
        *tower("left", "deep", 64, 32, 16),
        layer("Slice", "right", "user item", ranges=[[0, 7], [8, 15]]),
        layer("DotProduct", "user item", "matched"),
        layer("Concat", "matched deep", "both"),
        *score("both"),
    ]


def pooled(dense_width, *tables):
    """A network whose scores are its tables' pooled vectors, then its dense features."""
    widths = [slots * settings["embedding_vec_size"] for slots, _, settings in tables]
    parts = [f"flat{i}" for i in range(len(tables))] + ["dense"] * bool(dense_width)
    return [
        *inputs(dense_width, *tables, labels=sum(widths) + dense_width),
        *(flat(f"table{i}", f"flat{i}", width) for i, width in enumerate(widths)),
        *[layer("Concat", " ".join(parts), "all")] * (len(parts) > 1),
    ]


FAMILIES = {
    "movielens": movielens(),
    "dlrm": dlrm(),
    "dcn": dcn(),
    "dcn_v2": dcn(projection_dim=8),
    "wide_and_deep": wide_and_deep(),
    "deepfm": deepfm(),
    "ncf": ncf(),
}
