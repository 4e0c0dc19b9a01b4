"""Freezes the present save format and history: writes small saves of each kind, and what they must keep.

Run it once, for a release that brings a new format or history. An archive that exists is left alone, since
the fixtures of a release never change. All the images are made up.

The saves go into one xz archive, in which the many arrays that they have in common take room only once.
"""

import json
import os
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from support import FIXTURES, scenes
from support.classifiers import keras_functional, torch_classifier
from support.commands import feeds, incidents, invoke
from support.feeds import blurred
from support.filming import webhook
from support.released import (
    accepted_batch,
    grey_days,
    reference_images,
    results,
    turned_days,
    watch,
)
from support.served_feeds import open_released_feed, send

from abn_drift import ABNDrift, ABNDriftOnline, __version__, load_detector, save_detector
from abn_drift.networks import fit
from abn_drift.store import history
from abn_drift.store.schema import FORMAT


def round_trained_kernels():
    """Make every training end by rounding its kernels to a few values, so that they take little room."""
    train = fit._trained

    def rounded(values):
        if values.ndim < 4:
            return values
        step = 2 * values.std()
        return np.rint(values / step) * step

    def train_and_round(*arguments):
        return {name: rounded(values) for name, values in train(*arguments).items()}

    fit._trained = train_and_round


def write_state_folder(folder):
    """Write a state folder of `watch`, and return what is to be recorded of it.

    The feed `gate` was blurred and repaired, and then turned to a view that was accepted. Now it has moved,
    and the alert of that still waits for its webhook. The feed `dock` is being learnt.
    """
    state, scratch = folder / "state", Path("frames")
    options = ["--learn", "8d"]
    x = grey_days(8, 1)
    repaired = [reference_images("camera"), x[:24], blurred(x[24:36]), x[36:60]]
    watch(state, scratch, *options, gate=np.vstack([*repaired, turned_days(2, 2)]), dock=x[:3])
    invoke("accept", state, "gate")
    with webhook(refusals=float("inf")) as (address, _):
        moved = np.roll(turned_days(1, 3), 4, 2)
        notify = "--notify", f"json://{address}"
        watch(state, scratch, *options, *notify, status=2, gate=moved, dock=x[:0])

    np.savez_compressed(folder / "later.npz", gate=x[60:], dock=x[3:6])
    (state / "watch.lock").unlink()
    with closing(sqlite3.connect(state / history.FILE)) as database:
        database.execute("VACUUM")
    return {
        "before": incidents(state),
        "images": feeds(state)["gate"]["images"],
        "options": options,
    }


def classifiers():
    """Return some batches of independent images by name, and detectors of such images by name."""
    x, y = scenes(140, seed=0)
    x_ref = reference_images("built-in")
    options = {"y_ref": y[:100], "epochs": 3, "verbose": 0}
    built_in = ABNDrift(x_ref, "pytorch", update_x_ref={"reservoir_sampling": 50}, **options)
    built_in.accept(np.vstack([accepted_batch("built-in", seed) for seed in (1, 2)]))
    online = ABNDriftOnline.from_detector(ABNDrift(x_ref, "pytorch", **options), 100, 10)
    online.predict_many(scenes(5, seed=1)[0])
    return {"clean": x[100:120], "blurred": blurred(x[120:])}, {
        "built-in": built_in,
        "online": online,
        "pytorch": ABNDrift(x_ref, model=torch_classifier(), signals="paper", **options),
        "keras": ABNDrift(x_ref, model=keras_functional(), **options),
    }


def fixed_camera(learnt):
    """Return a camera's batches and its detectors, which are made of the save that `watch` has `learnt`."""
    cd = load_detector(learnt)
    online = ABNDriftOnline.from_detector(cd, 100, 10)
    online.predict_many(grey_days(1, 2)[:5])
    batches = {"clean": grey_days(1, 3), "moved": np.roll(grey_days(1, 5), 4, 2)}
    return batches, {"camera": cd, "online-camera": online}


def write_server_state(folder):
    """Write the state of a server of the built-in detector, and return what is to be recorded of it.

    It has accepted inverted images, updated its reference with one window, and part-filled the next.
    """
    x = scenes(68, seed=2)[0]
    feed = open_released_feed(folder / "built-in", folder / "server")
    feed.accept(feed.observe(255 - x[:40]))
    send(feed, x[40:60])
    send(feed, blurred(x[60:]))
    feed.checkpoint()
    feed.close()
    conditions = feed._detector.references.conditions
    return {"seen": feed.n_seen, "seen by condition": [each.n_seen for each in conditions]}


def write_detectors(folder, learnt):
    """Write a detector of each kind and a server's state, and return what is to be recorded of them."""
    recorded = {}
    for batches, detectors in classifiers(), fixed_camera(learnt):
        for name, detector in detectors.items():
            save_detector(detector, folder / name)
            np.savez_compressed(folder / name / "batches.npz", **batches)
            recorded[name] = results(detector, folder / name)
    return {**recorded, "server": write_server_state(folder)}


def write_recorded(folder, write, *arguments):
    folder.mkdir()
    recorded = write(folder, *arguments)
    (folder / "results.json").write_text(json.dumps(recorded, indent=1) + "\n")


def without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main():
    path = FIXTURES / f"release-{__version__}.tar.xz"
    if path.exists():
        return
    round_trained_kernels()
    saves, watched = Path(f"format-{FORMAT}"), Path(f"history-{history.VERSION}")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_recorded(watched, write_state_folder)
        write_recorded(saves, write_detectors, watched / "state" / "network")
        with tarfile.open(path, "w:xz", preset=9) as archive:
            for folder in saves, watched:
                archive.add(folder, filter=without_owner)


if __name__ == "__main__":
    main()
