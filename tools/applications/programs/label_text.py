"""dataprofiler: what its two labelers find in some cells and in a sentence."""

import json

import dataprofiler
import numpy as np

cells = ["ada@example.org", "192.0.2.17", "2021-03-04", "555-010-0199", "3.25", "https://example.org/a", "17"]
sentence = "Write to ada@example.org or call 555-010-0199 before March 4, 2021."
answers, numbers = [], []
for kind, data in ("structured", cells), ("unstructured", [sentence]):
    found = dataprofiler.DataLabeler(labeler_type=kind).predict(data, predict_options={"show_confidences": True})
    answers += [np.asarray(one).tolist() for one in found["pred"]]
    numbers += np.concatenate([np.ravel(one) for one in found["conf"]]).tolist()
print(json.dumps({"answers": answers, "numbers": numbers}))
