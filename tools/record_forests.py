"""Trains small forests on seeded, made-up rows, and records what TensorFlow's `SimpleML*` ops answer for them.

Those ops come from ydf-tf, which needs an older TensorFlow than the tests have. So run this in an environment of its
own, after `pip install ydf-tf`: `python tools/record_forests.py`.
"""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
import ydf
from ydf_tf import op

TARGET = Path(__file__).parents[1] / "tests/ops/forests/recorded.npz"
ROWS, ASKED = 400, 40
BOOSTED, RANDOM, Task = ydf.GradientBoostedTreesLearner, ydf.RandomForestLearner, ydf.Task
ALL, NUMBERS = ["x", "y", "flag", "other_flag", "colour", "tags"], ["x", "y"]
FORESTS = {
    "two_classes": (BOOSTED, ALL, {"label": "yes"}),
    "logits": (BOOSTED, ALL[:5], {"label": "yes", "apply_link_function": False}),
    "three_classes": (BOOSTED, ALL, {"label": "level"}),
    "three_logits": (BOOSTED, NUMBERS, {"label": "level", "apply_link_function": False}),
    "ranking": (BOOSTED, ALL[:5], {"label": "grade", "task": Task.RANKING, "ranking_group": "query"}),
    "oblique": (BOOSTED, NUMBERS, {"label": "amount", "task": Task.REGRESSION, "split_axis": "SPARSE_OBLIQUE"}),
    "discretized": (BOOSTED, ALL[:5], {"label": "yes", "discretize_numerical_columns": True}),
    "votes": (RANDOM, ALL, {"label": "level"}),
    "shares": (RANDOM, ALL, {"label": "yes", "winner_take_all": False}),
    "only_flags": (RANDOM, ALL[2:4], {"label": "amount", "task": Task.REGRESSION}),
    "only_sets": (RANDOM, ALL[5:], {"label": "amount", "task": Task.REGRESSION}),
    "local_imputation": (RANDOM, ALL[:5], {"label": "level", "missing_value_policy": "LOCAL_IMPUTATION"}),
    "uplift": (RANDOM, NUMBERS, {"label": "amount", "task": Task.NUMERICAL_UPLIFT, "uplift_treatment": "treated"}),
    "isolation": (ydf.IsolationForestLearner, NUMBERS, {}),
}


def table(rng):
    x, y = rng.normal(size=(2, ROWS))
    flags, colours = rng.random((2, ROWS)) < [[0.3], [0.7]], rng.integers(4, size=ROWS)
    tags = [rng.choice(6, rng.integers(4), replace=False) for _ in range(ROWS)]
    amount = x + y * flags[0] + 2 * flags[1] + colours % 2 * 2 + [3 * (1 in row) - 2 * (4 in row) for row in tags]
    grade = np.digitize(amount, [1.5, 3.5])
    return {
        "x": np.where(rng.random(ROWS) < 0.1, np.nan, x),
        "y": y,
        "flag": flags[0],
        "other_flag": flags[1],
        "colour": np.array(["red", "green", "blue", "grey"])[colours],
        "tags": np.array([[f"tag{number}" for number in row] for row in tags], object),
        "amount": amount,
        "yes": (amount > 2.5).astype(int),
        "level": np.array(["low", "middle", "très haut"])[grade],
        "grade": grade,
        "query": np.arange(ROWS) // 8,
        "treated": rng.integers(2, size=ROWS),
    }


def banks(rng, features):
    """The ops' six inputs, with missing values and unknown categories."""
    numbers, flags, colours, tags = (
        sum(name in features for name in ALL[a:b]) for a, b in [(0, 2), (2, 4), (4, 5), (5, 6)]
    )
    choices = [[], [-1], [0], [99], [1], [2], [3], [4], [1, 2], [2, 5], [3, 4, 6]]
    sets = [choices[number] for number in rng.integers(len(choices), size=ASKED * tags)]
    return [
        np.where(rng.random((ASKED, numbers)) < 0.15, np.nan, rng.normal(size=(ASKED, numbers))).astype(np.float32),
        rng.choice(np.float32([0, 1, np.nan]), (ASKED, flags) if flags else (0, 0)),
        rng.integers(-2, 7, (ASKED, colours), np.int32),
        np.int32([member for members in sets for member in members]),
        np.cumsum([0, *map(len, sets)]),
        np.arange(len(sets) + 1),
    ]


def answers(folder, inputs, width):
    """In a session, since an eager op keeps the first forest that it is given."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        handles = [op.SimpleMLCreateModelResource() for _ in range(2)]
        for handle, kinds in zip(handles, ([], ["LEAVES"])):
            session.run(op.simple_ml_load_model_from_path_with_handle(handle, folder, kinds, "a_"))
        predictions, labels = session.run(op.simple_ml_inference_op_with_handle(*inputs, handles[0], width))
        leaves = session.run(op.simple_ml_inference_leaf_index_op_with_handle(*inputs, handles[1]))
    return {"predictions": predictions, "labels": labels.astype(bytes), "leaves": leaves}


def main():
    rng, recorded = np.random.default_rng(0), {}
    data = table(rng)
    for name, (learner, features, options) in FORESTS.items():
        columns = [ydf.Column(one, ydf.Semantic.CATEGORICAL_SET if one == "tags" else None) for one in features]
        extra = {"validation_ratio": 0.0, "early_stopping": "NONE"} if learner is BOOSTED else {}
        model = learner(features=columns, num_trees=3, max_depth=5, **options, **extra).train(data, verbose=0)
        model.set_metadata(ydf.ModelMetadata())
        model.set_node_format(ydf.NodeFormat.BLOB_SEQUENCE_GZIP if name == "votes" else ydf.NodeFormat.BLOB_SEQUENCE)
        width = {"level": 3, "yes": 1 if name == "logits" else 2}.get(options.get("label"), 1)
        with tempfile.TemporaryDirectory() as folder:
            model.save(folder, ydf.ModelIOOptions(file_prefix="a_"), pure_serving=True)
            inputs = banks(rng, features)
            parts = {f"file/{path.name[2:]}": np.fromfile(path, np.uint8) for path in sorted(Path(folder).iterdir())}
            parts |= {f"input/{place}": x for place, x in enumerate(inputs)} | answers(folder, inputs, width)
        recorded |= {f"{name}/{key}": value for key, value in parts.items()}
    np.savez_compressed(TARGET, **recorded)


if __name__ == "__main__":
    main()
