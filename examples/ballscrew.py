"""Follows a ball screw from its first 30 scans until it is worn out, with no labels and no download.

    python examples/ballscrew.py FOLDER

FOLDER holds the frames of BSData (Schlagenhauf et al., CC BY-SA 4.0), and an index.csv with each one's `file`
and its scan as `lot`, in the order of time. A scan shows the same 15 places of the screw.
"""

import argparse
from pathlib import Path

import pandas as pd

from abn_drift import ABNDrift

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument(
    "--model", help="such as facebook/dinov2-small; by default a small network is trained"
)
parser.add_argument("--report", type=Path, default="ballscrew.html")
args = parser.parse_args()

index = pd.read_csv(args.folder / "index.csv").rename(columns={"lot": "scan"})
index["path"] = [args.folder / file for file in index["file"]]
early, later = index[index["scan"] < "scan30"], index[index["scan"] >= "scan30"]
cd = ABNDrift(list(early["path"]), groups=early["scan"], model=args.model)

# A row for each scan. The chance of a false alarm in any of them is at most 5%.
by_scan = cd.breakdown(list(later["path"]), by=later["scan"])
columns = ["status", "p_val", "cause_kind", "unfamiliar_share", "brightness"]
print(
    by_scan[columns].to_string(
        float_format="{:.2g}".format, formatters={"brightness": "{:.0f}".format}
    )
)

# What is new in the scans in which the pits begin to spread, and which frames to label first.
worn = later[later["scan"].between("scan44", "scan47")]
explanation = cd.explain(list(worn["path"]), groups=worn["scan"])
print(explanation)
print("Label first:", ", ".join(worn["file"].iloc[explanation.to_retrain(3)]))
explanation.to_html(args.report)
print(f"Wrote {args.report}")
