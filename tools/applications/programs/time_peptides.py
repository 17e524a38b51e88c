"""deeplc: the retention times of some peptides, from three models."""

import json

import numpy as np
import pandas as pd
from deeplc import DeepLC

peptides = ["AAGPSLSHTSGGTQSK", "LLDELEEGQK", "VLSPADKTNVK", "FFESFGDLSTPDAVMGNPK", "GGK"]
times = DeepLC(n_jobs=1).make_preds(seq_df=pd.DataFrame({"seq": peptides, "modifications": ""}), calibrate=False)
print(json.dumps({"answers": np.argsort(times).tolist(), "numbers": [*map(float, times)]}))
