"""Makes forests with XGBoost, LightGBM, scikit-learn and Treelite, and records their own answers.

This regenerates data/fil, with the interpreters of the environments "forests_legacy" and "forests":
    python forest_maker.py legacy tests/e2e/data/fil
    python forest_maker.py current tests/e2e/data/fil
A scale and a seed may follow. Each forest is NAME.EXTENSION, and NAME.npz has:
    rows      FP32 inputs, with missing values and values at and beside the thresholds
    own       what the library that trained it predicts
    treelite  what Treelite predicts, where that is right
    shap      the library's own contributions, for the first rows
"""

import ctypes
import sys
import warnings
from pathlib import Path

import numpy as np
import xgboost

FEATURES = 6
CATEGORIES = {4: 5, 5: 40}  # by feature
SHAP_ROWS = 9
OPERATORS = ("<", "<=", "==", ">", ">=")
POSTPROCESSORS = (
    "identity",
    "signed_square",
    "hinge",
    "sigmoid",
    "exponential",
    "exponential_standard_ratio",
    "logarithm_one_plus_exp",
    "identity_multiclass",
    "softmax",
    "multiclass_ova",
)
THRESHOLDS = (0.0, -0.0, 0.1, -0.1, 1.0, -2.5, 1e-45, -1e-50, 3e38, 1e300, np.inf, -np.inf, np.nan)
FAR_CATEGORIES = (31, 32, 900, 70000, 2**24 - 1, 2**24, 2**24 + 2, 2**32 - 1)


class Maker:
    def __init__(self, folder, scale, seed):
        self.folder, self.scale, self.random = folder, scale, np.random.default_rng(seed)
        self.x = self.rows(400 * scale)
        clean = np.nan_to_num(self.x, nan=2)
        self.y = clean[:, 0] * clean[:, 1] + (clean[:, 2] == 0) + clean[:, 4] % 2 + clean[:, 5] % 3
        self.y += self.random.normal(size=len(self.y)) / 4
        self.rounds = 3 if scale == 1 else 5 * scale
        self.depth = 3 if scale == 1 else 12

    def rows(self, count):
        rows = self.random.normal(size=(count, FEATURES)).round(1).astype(np.float32)
        for feature, categories in CATEGORIES.items():
            rows[:, feature] = self.random.integers(categories, size=count)
        rows[:, 2] *= self.random.random(count) < 0.7
        rows[:, 1:][self.random.random((count, FEATURES - 1)) < 0.15] = np.nan
        return rows

    def probes(self):
        """Not a multiple of the backend's groups, and more than one of its blocks."""
        rows = self.rows(75 * self.scale)
        rows[0], rows[1], rows[2, 4:], rows[3, 4:] = np.nan, 0, 77, -3
        return rows

    def labels(self, classes):
        return np.digitize(self.y, np.quantile(self.y, np.linspace(0, 1, classes + 1)[1:-1]))

    def record(self, name, rows, **answers):
        flat = {key: np.float32(value).reshape(len(value), -1) for key, value in answers.items()}
        np.savez_compressed(self.folder / f"{name}.npz", rows=rows, **flat)

    def boost(self, labels, options, categorical):
        types = ["c" if categorical and i in CATEGORIES else "q" for i in range(FEATURES)]
        kinds = {"feature_types": types, "enable_categorical": True} if categorical else {}
        options = {"max_depth": self.depth, "nthread": 1} | options
        booster = xgboost.train(options, xgboost.DMatrix(self.x, labels, **kinds), self.rounds)
        rows = self.probes()
        answers = {"own": booster.predict(xgboost.DMatrix(rows, **kinds))}
        if "multi_strategy" not in options:
            first = xgboost.DMatrix(rows[:SHAP_ROWS], **kinds)
            answers["shap"] = booster.predict(first, pred_contribs=True)
        return booster, rows, answers

    def legacy(self):
        for name, labels, options in (
            ("legacy_binary", self.labels(2), {"objective": "binary:logistic"}),
            ("legacy_classes", self.labels(3), {"objective": "multi:softprob", "num_class": 3}),
        ):
            booster, rows, answers = self.boost(labels, options, categorical=False)
            with warnings.catch_warnings(action="ignore"):
                (self.folder / f"{name}.model").write_bytes(booster.save_raw("deprecated"))
            self.record(name, rows, **answers)

    def with_xgboost(self):
        import treelite

        pair = np.stack([self.y, self.x[:, 0]], axis=1)
        for file, labels, options in (
            ("xgboost_binary.json", self.labels(2), {"objective": "binary:logistic"}),
            (
                "xgboost_classes.ubj",
                self.labels(3),
                {"objective": "multi:softprob", "num_class": 3},
            ),
            ("xgboost_counts.ubj", self.labels(5), {"objective": "count:poisson"}),
            ("xgboost_dart.json", self.y, {"booster": "dart", "rate_drop": 0.5}),
            ("xgboost_targets.json", pair, {}),
            ("xgboost_vectors.ubj", pair, {"multi_strategy": "multi_output_tree"}),
        ):
            path = self.folder / file
            booster, rows, answers = self.boost(labels, options, "multi_strategy" not in options)
            booster.save_model(path)
            model = treelite.frontend.load_xgboost_model(path)
            self.record(path.stem, rows, treelite=treelite_answer(model, rows), **answers)

    def with_lightgbm(self):
        import lightgbm
        import treelite

        bagging = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7}
        for name, labels, options in (
            ("lightgbm_binary", self.labels(2), {"objective": "binary", "sigmoid": 0.7}),
            ("lightgbm_classes", self.labels(3), {"objective": "multiclass", "num_class": 3}),
            ("lightgbm_ova", self.labels(3), {"objective": "multiclassova", "num_class": 3}),
            ("lightgbm_bagged", self.y, bagging),
            ("lightgbm_roots", self.y, {"reg_sqrt": True, "use_missing": False}),
            ("lightgbm_zeros", self.y, {"zero_as_missing": True, "num_leaves": 20 * self.scale}),
        ):
            usual = {"num_leaves": 8 * self.scale, "min_data_per_group": 5, "min_data_in_leaf": 5}
            usual |= {"verbose": -1, "num_threads": 1}
            data = lightgbm.Dataset(self.x, labels, categorical_feature=list(CATEGORIES))
            booster = lightgbm.train(usual | options, data, self.rounds)
            path = self.folder / f"{name}.txt"
            booster.save_model(path)
            rows = self.probes()
            if "zero_as_missing" in options:  # and categories that Treelite rounds another way
                rows[4:24, 4:], rows[24:34, 4:], rows[34:44, 4:] = -0.5, -1, 1.9
            answers = {"own": booster.predict(rows, num_threads=1)}
            if "boosting" not in options:  # whose contributions LightGBM does not average
                answers["shap"] = booster.predict(rows[:SHAP_ROWS], pred_contrib=True)
            if "zero_as_missing" not in options:  # which Treelite ignores
                model = treelite.frontend.load_lightgbm_model(path)
                answers["treelite"] = treelite_answer(model, rows)
            self.record(name, rows, **answers)

    def with_sklearn(self):
        import treelite
        from sklearn import ensemble

        size = {"n_estimators": self.rounds, "random_state": 0}
        forest = ensemble.RandomForestClassifier(max_leaf_nodes=12 * self.scale**2, **size)
        forest.fit(self.x, self.labels(3))
        rows = self.probes()
        model = treelite.sklearn.import_model(forest)
        self.checkpoint("sklearn_classes", model, rows, own=forest.predict_proba(rows))

        isolation = ensemble.IsolationForest(max_samples=16 * self.scale, **size)
        isolation.fit(np.nan_to_num(self.x))
        rows = np.nan_to_num(self.probes())
        model = treelite.sklearn.import_model(isolation)
        self.checkpoint("sklearn_isolation", model, rows, own=-isolation.score_samples(rows))

    def checkpoint(self, name, model, rows, **answers):
        model.serialize(self.folder / f"{name}.tl")
        self.record(name, rows, treelite=treelite_answer(model, rows), **answers)

    def pick(self, values):
        return values[self.random.integers(len(values))]

    def grow(self, builder, depth, leaf_size, operators):
        """A tree of random tests, in which one path has the whole depth."""
        pending, count = [(0, depth, True)], 1
        builder.start_tree()
        while pending:
            node, left, is_spine = pending.pop()
            builder.start_node(node)
            if not left or (not is_spine and self.random.random() < 0.6):
                values = self.random.normal(size=leaf_size or 1).tolist()
                builder.leaf(values if leaf_size else values[0])
                builder.end_node()
                continue
            test = {"left_child_key": count, "right_child_key": count + 1}
            test |= {"feature_id": int(self.random.integers(FEATURES))}
            test |= {"default_left": self.pick((False, True))}
            if operator := self.pick(operators):
                thresholds = THRESHOLDS if "==" in operators else THRESHOLDS[:6]
                builder.numerical_test(threshold=self.pick(thresholds), opname=operator, **test)
            else:
                members = [c for c in (*range(4), *FAR_CATEGORIES) if self.random.random() < 0.5]
                side = {"category_list_right_child": self.pick((False, True))}
                builder.categorical_test(category_list=members, **side, **test)
            builder.end_node()
            spine = self.pick((0, 1))
            pending += [(count + i, left - 1, is_spine and i == spine) for i in (0, 1)]
            count += 2
        builder.end_tree()

    def edge_rows(self):
        with np.errstate(over="ignore"):
            values = np.array([*THRESHOLDS, *FAR_CATEGORIES, 2, 3, 2.5, -0.5], np.float32)
        beside = [np.nextafter(values, np.float32(end)) for end in (-np.inf, np.inf)]
        return self.random.choice(np.concatenate([values, *beside]), (139 * self.scale, FEATURES))

    def with_builder(self):
        """Each postprocessor once, with the kinds of leaf, of number and of test taken in turn."""
        from treelite import model_builder as api

        # The classes of each target, and whether a leaf has a value for each target and each class.
        single = [([1], False, False), ([1, 1, 1], True, False), ([1, 1], False, False)]
        several = [([3, 2], True, True), ([4, 4], False, True), ([2, 2], True, False)]
        for i, postprocessor in enumerate(POSTPROCESSORS):
            classes, by_target, by_class = (single if i < 7 else several)[i % 3]
            shape = (len(classes) if by_target else 1, max(classes) if by_class else 1)
            trees = 9 * self.scale
            kind = ("float32", "float64")[i % 2]
            builder = api.ModelBuilder(
                threshold_type=kind,
                leaf_output_type=kind,
                metadata=api.Metadata(
                    FEATURES, "kRegressor", i % 4 > 1, len(classes), classes, shape
                ),
                tree_annotation=api.TreeAnnotation(
                    trees,
                    [-1 if by_target else tree % len(classes) for tree in range(trees)],
                    [-1 if by_class else tree % max(classes) for tree in range(trees)],
                ),
                postprocessor=api.PostProcessorFunc(postprocessor, sigmoid_alpha=0.7, ratio_c=3.0),
                base_scores=self.random.normal(size=len(classes) * max(classes)).tolist(),
            )
            leaf_size = shape[0] * shape[1] if by_target or by_class else 0
            for tree in range(trees):
                operators = (*OPERATORS, None, None) if tree % 2 or i > 1 else ("<", ">=", ">")
                depth = (0, 11, 2, 1, 3)[tree % 5] if self.scale == 1 else tree % 20
                self.grow(builder, depth, leaf_size, operators if i else ("<", "<=", ">", ">="))
            self.checkpoint(f"built_{postprocessor}", builder.commit(), self.edge_rows())

    def current(self):
        self.with_xgboost()
        self.with_lightgbm()
        self.with_sklearn()
        self.with_builder()


def treelite_answer(model, rows):
    """For FP32 rows, as FIL asks for it. Treelite's Python would widen them for an FP64 forest."""
    import treelite

    library = treelite.core._LIB
    answer = np.zeros(treelite.gtil.predict(model, rows, nthread=1).shape, np.float32)
    config = ctypes.c_void_p()
    assert not library.TreeliteGTILParseConfig(
        b'{"predict_type": "default", "nthread": 1}', ctypes.byref(config)
    )
    source, target = (ctypes.c_void_p(array.ctypes.data) for array in (rows, answer))
    count = ctypes.c_uint64(len(rows))
    assert not library.TreeliteGTILPredict(model.handle, source, b"float32", count, target, config)
    return answer


if __name__ == "__main__":
    which, destination, *numbers = sys.argv[1:]
    Path(destination).mkdir(parents=True, exist_ok=True)
    getattr(Maker(Path(destination), *map(int, numbers or (1, 0))), which)()
