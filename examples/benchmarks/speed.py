"""Times the product beside its yardsticks, in one run. Use an idle machine."""

import logging
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import features
import full_size
import numpy as np
import tensorflow as tf
import torch
import watch_cost
from alibi_detect.cd import ClassifierDrift, KSDrift, SpotTheDiffDrift
from lab import mebibytes, open_lab
from PIL import Image
from rivals import convolutions, unit
from tables import table
from timing import forward, on_fresh, race, seconds

from abn_drift import ABNDrift, ABNDriftOnline
from abn_drift.cautions import DriftWarning
from abn_drift.images.labels import UNKNOWN
from abn_drift.networks import backends, convert_abn, train_abn
from abn_drift.signals.families import PAPER


def eager_epoch(model, x, y):
    if isinstance(model, torch.nn.Module):
        optimizer = torch.optim.SGD(
            model.train().parameters(), 0.01, 0.9, weight_decay=5e-4, nesterov=True
        )
    else:
        optimizer = tf.keras.optimizers.SGD(0.01, 0.9, nesterov=True)
    for images, labels in zip(np.split(x.astype("f"), len(x) // 64), np.split(y, len(x) // 64)):
        if isinstance(model, torch.nn.Module):
            heads = model(torch.tensor(images).permute(0, 3, 1, 2).contiguous())[:2]
            optimizer.zero_grad()
            sum(
                torch.nn.functional.cross_entropy(head, torch.tensor(labels)) for head in heads
            ).backward()
            optimizer.step()
        else:
            with tf.GradientTape() as tape:
                heads = model(images, training=True)[:2]
                loss = tf.reduce_mean(
                    sum(
                        tf.nn.sparse_softmax_cross_entropy_with_logits(labels, head)
                        for head in heads
                    )
                )
            optimizer.apply_gradients(
                zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
            )


def learners(backend, old, batches):
    """SpotTheDiffDrift and ClassifierDrift as their docs set them up, on the same batches."""
    if backend == "pytorch":
        (old, *batches), model = (
            map(unit, (old, *batches)),
            convolutions(old.shape[1:], (8, 16, 32), 2),
        )
    else:
        (old, *batches), layers = (x.astype("f") / 255 for x in (old, *batches)), tf.keras.layers
        body = [layers.Conv2D(width, 4, 2, activation="relu") for width in (8, 16, 32)]
        model = tf.keras.Sequential(
            [tf.keras.Input(old.shape[1:]), *body, layers.Flatten(), layers.Dense(2)]
        )
    spot = SpotTheDiffDrift(old, backend, l1_reg=1e-4, epochs=5, learning_rate=1e-2, batch_size=64)
    classifier = ClassifierDrift(
        old, model, backend, preds_type="logits", train_size=0.75, epochs=3
    )
    return {
        "SpotTheDiffDrift": on_fresh(spot.predict, batches),
        "ClassifierDrift": on_fresh(classifier.predict, batches),
    }


def on_backend(lab, name, backend):
    """By row of the table, (our seconds, the yardstick's seconds)."""
    data, found = lab.data(name), {}
    x, model = data.test.x, convert_abn(lab.abn(name), backend)
    cd = ABNDrift.from_config({**lab.detector(name).get_config(), "framework": backend})
    small = [x[i : i + 100] for i in range(0, max(len(x) - 99, 1), 100)]
    found["predict, 100 images / forward pass"] = race(
        on_fresh(cd.predict, small), forward(model, small[0]), rounds=15
    )
    found[f"predict, {len(x):,} images / forward pass"] = race(
        lambda: cd.predict(x), forward(model, x), rounds=1
    )
    each = race(
        lambda: [cd.predict(b) for b in np.split(x[:500], 5)],
        lambda: cd.predict(x[:4000]),
        rounds=1,
    )
    found["an image in a batch of 100 / in one of 4,000"] = each / [500, len(x[:4000])]
    for rival, run in learners(backend, data.validation.x[: cd.n_ref], small).items():
        found[f"predict, 100 images / {rival}"] = race(on_fresh(cd.predict, small), run, rounds=2)
    online, frames = ABNDriftOnline.from_detector(cd, 1e6), iter(x)
    found["online step / forward pass of one image"] = race(
        lambda: online.predict(next(frames)), forward(model, x[:1]), rounds=99
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{i}.jpg") for i in range(len(x[:1000]))]
        for path, image in zip(paths, x):
            Image.fromarray(image.squeeze()).save(path)
        found["a folder of JPEGs / decoding, then predict"] = race(
            lambda: cd.predict(folder),
            lambda: cd.predict(np.stack([np.asarray(Image.open(p)) for p in paths])),
            rounds=3,
        )
    x, y = (part[: lab.trials(2560, 128)] for part in data.train)
    found[f"an epoch of {len(x):,} images / an eager loop"] = race(
        lambda: train_abn(x, y, backend=backend, epochs=1, verbose=0),
        lambda: eager_epoch(model, x, y),
        rounds=1,
    )
    return found


def tests_alone(lab, name):
    old, new = lab.scaled(name, "validation"), lab.scaled(name)

    def flat(signals):
        return np.hstack([family.tested(signals) for family in PAPER])

    ours, theirs, rows = lab.test(name, old, PAPER), KSDrift(flat(old)), []
    rng = np.random.default_rng(0)
    for n in (100, 1000, 10_000):
        batches = [new.take(rng.integers(len(new), size=n)) for _ in range(6)]
        a, b = race(
            on_fresh(ours.p_values, batches), on_fresh(theirs.predict, list(map(flat, batches)))
        )
        rows.append([f"{n:,}", f"{1000 * a:.1f}", f"{1000 * b:.0f}", f"{b / a:.0f}x"])
    table(
        "The paper's tests alone",
        ["batch", "ours, ms", "KSDrift, ms", "faster by"],
        rows,
    )


def growth(lab, name):
    """References are drawn again and again from real rows, and the memory is what the process gains."""
    days, _ = full_size.year(lab, "pytorch")
    rng, rows = np.random.default_rng(0), []
    for title, own in ("independent images", lab.reference(name)), ("days", days._core.reference):
        usual = lab.trials(len(own.rows), 300)
        for m, n in (usual, 100), (10 * usual, 100), (usual, 1000), (10 * usual, 1000):
            picks = np.arange(m) % len(own.rows)
            before = mebibytes()
            calibration = own.calibration.resized(len(own.rows), m)
            reference = replace(own, rows=own.rows.take(picks), calibration=calibration)
            if calibration.is_exchangeable:
                batch = own.rows.take(rng.integers(usual, size=n))
                scenes = ()
            else:
                batch = own.rows.take(np.arange(n) % usual)
                batch = batch.with_columns({"group": np.full(n, UNKNOWN)})
                scenes = (np.arange(n),)

            def test(reference=reference, batch=batch, scenes=scenes):
                return reference.batch_test.p_values(batch, *scenes)

            first, (later,) = seconds(test), race(test, rounds=3)
            times = f"{1000 * first:,.0f}", f"{1000 * later:,.1f}"
            rows.append([title, f"{m:,}", f"{n:,}", *times, f"{mebibytes() - before:,.0f}"])
            del reference, test
    header = ["reference of", "images", "batch", "first test, ms", "later tests, ms", "memory, MiB"]
    table("Ten times the reference and the batch", header, rows)


def ratios(title, results):
    cells = (
        [f"{a / b:.2f} ({1000 * a:,.1f} / {1000 * b:,.1f} ms)" for a, b in found.values()]
        for found in results.values()
    )
    table(title, ["work / yardstick", *results], zip(next(iter(results.values())), *cells))


def small(lab, name):
    ratios("Small images", {each: on_backend(lab, name, each) for each in lab.args.backends})


def frames(lab, _):
    results = {each: full_size.races(lab, each) for each in lab.args.backends}
    ratios("Full-size frames", results)


def main():
    logging.getLogger("alibi_detect").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", DriftWarning)
    parts = {
        part.__name__: part
        for part in (frames, small, tests_alone, growth, *features.PARTS, *watch_cost.PARTS)
    }
    lab = open_lab(
        __doc__,
        ("--backends", {"nargs": "+", "default": backends.installed()}),
        ("--parts", {"nargs": "+", "choices": parts, "default": list(parts)}),
    )
    for name in lab.args.parts:
        parts[name](lab, lab.names[0])


if __name__ == "__main__":
    main()
