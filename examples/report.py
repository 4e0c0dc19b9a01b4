"""Fit on a clip's first part, put the rest out of focus, and write the report.

It takes the path of a video from a fixed camera, and writes into the working folder.
"""

import sys
from pathlib import Path

import cv2  # It comes with alibi-detect.
import numpy as np

from abn_drift import ABNDrift, shifts

video, frames = cv2.VideoCapture(sys.argv[1]), []
while (frame := video.read()[1]) is not None:
    size = 256, round(256 * frame.shape[0] / frame.shape[1])
    frames.append(cv2.resize(frame, size, interpolation=cv2.INTER_AREA)[..., ::-1])
reference, later = np.split(np.stack(frames), [len(frames) - 100])

folder = Path("line-2")
folder.mkdir(exist_ok=True)
for i, image in enumerate(shifts.apply(later, "blur", 2)):
    cv2.imwrite(str(folder / f"2026-05-18T09-{30 + i // 60}-{i % 60:02}.png"), image[..., ::-1])

explanation = ABNDrift(reference).explain(folder)
print(explanation)
explanation.to_html("report.html")
