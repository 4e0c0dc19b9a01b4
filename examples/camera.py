"""Stream a simulated camera that slowly loses focus, and plot the statistic, threshold and alarm."""

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.utils import shuffle

from abn_drift import ABNDriftOnline, shifts

HELD = 5  # The frames in which each part on the belt is seen.
SHARP = 200  # The parts that pass before the focus starts to slip.

digits = load_digits()
parts, labels = shuffle(digits.images, digits.target, random_state=0)
parts = 30 + 12 * parts.repeat(2, 1).repeat(2, 2)


def film(images, seed):
    return shifts.apply(images.repeat(HELD, 0), "noise", 2, seed=seed, value_range=(0, 255))


cd = ABNDriftOnline(film(parts[:1400], 0), ert=10_000, y_ref=labels[:1400].repeat(HELD), epochs=3)

sigmas = np.maximum(np.arange(len(parts) - 1400) - SHARP, 0) * 0.006
slipping = np.concatenate(
    [shifts.apply(p[None], "blur", s, value_range=(0, 255)) for p, s in zip(parts[1400:], sigmas)]
)
results = []
alarm = None
for frame in film(slipping, 1):
    results.append(cd.predict(frame)["data"])
    if results[-1]["is_drift"] and not alarm:
        alarm = results[-1]
        print(f"Alarm at frame {alarm['time']}, from {alarm['families']}.")
        print(cd.explain())

figure, axis = pyplot.subplots(figsize=(8, 3.4), layout="constrained")
axis.semilogy([r["time"] for r in results], [r["test_stat"] for r in results], label="statistic")
axis.axhline(results[0]["threshold"], color="black", linestyle="--", label="threshold")
axis.axvspan(SHARP * HELD, len(results), color="grey", alpha=0.15, label="focus slipping")
if alarm:
    axis.axvline(alarm["time"], color="firebrick", label="alarm")
axis.set(xlabel="frame", xlim=(0, len(results)))
axis.legend()
figure.savefig("camera.png")
print("Wrote camera.png")
