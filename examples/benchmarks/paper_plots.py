"""The plots of paper.py."""

import numpy as np
from lab import TITLES
from matplotlib.figure import Figure
from scipy.special import expit

PUBLISHED_MEANS = {"published baseline": (46.7, 58.9), "published paper": (63.3, 80.6)}


def rates(curves, sizes, path):
    figure = Figure(figsize=(5.2 * len(curves), 4), layout="constrained")
    for axis, (name, methods) in zip(
        figure.subplots(1, len(curves), squeeze=False)[0], curves.items()
    ):
        for method, cells in methods.items():
            means = np.array([np.mean(hits) for hits in cells])
            errors = 1.96 * np.sqrt(means * (1 - means) / [len(hits) for hits in cells])
            axis.errorbar(sizes, 100 * means, 100 * errors, label=method, marker=".", linewidth=1)
        if name == "cifar10":
            for (label, values), marker in zip(PUBLISHED_MEANS.items(), "x*"):
                axis.plot([100, 1000], values, marker, color="black", label=label, markersize=9)
        axis.set(
            title=TITLES[name],
            xscale="log",
            xlabel="n",
            ylabel="% detected, mean of four shifts",
            ylim=(0, 100),
        )
        axis.legend(fontsize=8)
    figure.savefig(path, dpi=100)


def attention(lab, path):
    """A test image, its map, and the mean map of the test set, under each shift."""
    cases = [
        None,
        *((kind, strength) for kind in ("blur", "noise") for strength in ("medium", "large")),
    ]
    figure = Figure(figsize=(5.5 * len(lab.names), 3.7), layout="constrained")
    for panel, name in zip(figure.subfigures(1, len(lab.names), squeeze=False)[0], lab.names):
        axes = panel.subplots(3, len(cases), subplot_kw={"xticks": [], "yticks": []})
        panel.suptitle(TITLES[name])
        maps = np.stack([expit(lab.signals(name, case)["attention_map"]) for case in cases])
        for column, case, each, mean in zip(axes.T, cases, maps[:, 0], maps.mean(1)):
            column[0].set_title(" ".join(reversed(case)) if case else "clean", fontsize=9)
            column[0].imshow(lab.images(name, case, 1)[0], cmap="gray", vmin=0, vmax=255)
            column[1].imshow(each, vmin=maps[:, 0].min(), vmax=maps[:, 0].max())
            column[2].imshow(mean, vmin=maps.mean(1).min(), vmax=maps.mean(1).max())
        for axis, label in zip(axes[:, 0], ("image", "its map", "mean map")):
            axis.set_ylabel(label, fontsize=9)
    figure.savefig(path, dpi=100)
