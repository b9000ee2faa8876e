"""Checks that reports have the results of the first, exactly or within a relative tolerance."""

import json
import sys
from pathlib import Path

import numpy as np

tolerance, *files = sys.argv[1:]
first, *others = (json.loads(Path(file).read_text()) for file in files)
assert first["results"]
for report in others:
    assert report["parameters"] == first["parameters"]
    for got, wanted in zip(report["results"], first["results"], strict=True):
        got, wanted = np.array(got, float), np.array(wanted, float)
        np.testing.assert_allclose(got, wanted, rtol=float(tolerance), atol=float(tolerance) / 10)
    print("agrees; parameter bytes:", [rank["parameter_bytes"] for rank in report["ranks"]])
