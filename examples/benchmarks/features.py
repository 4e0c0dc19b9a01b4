"""The parts of `speed.py` on each feature, at its usual size and at ten times that."""

import subprocess
import sys
import tarfile
import tempfile
import time
import tracemalloc
from pathlib import Path

import cameras
import numpy as np
import timm
from PIL import Image
from tables import table
from timing import forward, on_fresh, race

from abn_drift import ABNDrift, load_detector, save_detector, shifts
from abn_drift.networks import build_abn

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from support.serving import describe, serving  # noqa: E402

COMMAND = Path(sys.executable).with_name("abn-drift")
USUAL_REFERENCE, USUAL_BATCH = 1000, 200


def passes(lab, _):
    """`explain` adds the readings to `predict`. The images are `bay`'s, in a shuffled order."""
    frames = list(cameras.archive(lab.args.data / "bay.tar.gz").values())
    order = np.random.default_rng(0).permutation(len(frames))[:800]
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    cases = {
        "a ResNet-18, at 224×224": (resnet, 224),
        "the built-in ABN, at 128×128": (build_abn((128, 128, 3), 10, backend="pytorch"), 128),
        "the built-in ABN, at 32×32": (build_abn((32, 32, 3), 10, backend="pytorch"), 32),
    }
    rows = []
    for title, (model, side) in cases.items():
        x = np.stack([Image.fromarray(frames[each]).resize((side, side)) for each in order])
        x = x.astype("f") / 64 - 2 if model is resnet else x
        cd = ABNDrift(x[:400], model=model, epochs=1 if model is resnet else None, verbose=0)
        batches = np.split(x[400:], 4)
        *ours, bare = race(
            on_fresh(cd.predict, batches),
            on_fresh(cd.explain, batches),
            forward(model.eval(), batches[0]),
        )
        rows.append(
            [title, *(f"{a / bare:.2f} ({1000 * a:,.0f} / {1000 * bare:,.0f} ms)" for a in ours)]
        )
    table("100 images / the bare forward pass", ["network", "`predict`", "`explain`"], rows)


def photographs(lab, n_images):
    with tarfile.open(lab.args.data / "cifar10-jpeg.tar.xz") as tar:
        files = {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}
    names = np.random.default_rng(1).permutation(sorted(files))[:n_images]
    return [files[name] for name in names], np.array([name.split("/")[2] for name in names])


def works(files, labels, scale, scratch):
    """Yield each feature's title and a function that runs it. A fifth of the batch is of an unseen class."""
    n_ref, n = scale * USUAL_REFERENCE, scale * USUAL_BATCH
    is_new = labels == "frog"
    known, new = np.flatnonzero(~is_new), np.flatnonzero(is_new)
    parts = {
        "reference": known[:n_ref],
        "healthy": known[n_ref:][: 2 * n],
        "batch": np.concatenate([known[n_ref + 2 * n :][: n - n // 5], new[: n // 5]]),
    }
    for name, indices in parts.items():
        (scratch / name).mkdir()
        for place, index in enumerate(indices):
            (scratch / name / f"{place}.jpg").write_bytes(files[index])
    x_ref, healthy, x = (
        np.stack([Image.open(scratch / name / f"{place}.jpg") for place in range(len(indices))])
        for name, indices in parts.items()
    )
    network = build_abn((32, 32, 3), 9, backend="pytorch")
    blurred = shifts.apply(x, "blur")
    fitted = []
    yield (
        "a fit, on a given network",
        lambda: fitted.append(ABNDrift(x_ref, model=network, verbose=0)),
    )
    cd = fitted[0]
    saved = scratch / "detector"
    yield "`save_detector`", lambda: save_detector(cd, saved)
    yield "`load_detector`", lambda: load_detector(saved)
    yield "`predict`", lambda: cd.predict(x)
    yield "`explain`, with its clusters", lambda: cd.explain(x)
    explanation = cd.explain(x)
    yield "`to_retrain(20)`", lambda: explanation.to_retrain(20)
    yield "`to_html`", lambda: explanation.to_html(scratch / "report.html")
    yield "`breakdown`, of 50 images each", lambda: cd.breakdown(x, by=np.arange(n) // 50)
    yield "`audit`", lambda: cd.audit(healthy)
    yield "`accept`", lambda: fitted[-1].accept(blurred)

    def command(*arguments):
        done = subprocess.run([COMMAND, *arguments], capture_output=True)
        assert done.returncode in (0, 1), done.stderr

    yield "`abn-drift check`", lambda: command("check", saved, scratch / "batch")
    yield "`abn-drift check --ray`", lambda: command("check", saved, scratch / "batch", "--ray")

    models = scratch / "models"
    models.mkdir()
    describe(models, "photos", str(saved), batch_size=n, max_images=n)
    with serving(models) as server:
        server.infer("photos", [files[index] for index in parts["healthy"][:n]])  # It warms up.
        request = [files[index] for index in parts["batch"]]
        yield "a request to the server", lambda: server.infer("photos", request)


def cost_of(title, work):
    """Return the seconds, and from a second call the peak of what Python and NumPy allocate, in MiB."""
    began = time.perf_counter()
    work()
    seconds = time.perf_counter() - began
    is_other_process = title.startswith(("`abn-drift", "a request"))
    if is_other_process or title == "`accept`":  # That works only once.
        return seconds, np.nan
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return seconds, peak / 2**20


def features(lab, _):
    files, labels = photographs(lab, 30_000)
    costs = []
    for scale in 1, 1, 10:  # The first warms up.
        with tempfile.TemporaryDirectory() as scratch:
            each_work = works(files, labels, scale, Path(scratch))
            costs.append({title: cost_of(title, work) for title, work in each_work})
    rows = []
    for title, (seconds, memory) in costs[1].items():
        later_seconds, later_memory = costs[2][title]
        of_time = f"{later_seconds / seconds:.1f} ({1000 * later_seconds:,.0f} / {1000 * seconds:,.0f} ms)"
        of_memory = f"{later_memory / memory:.1f} ({later_memory:,.0f} / {memory:,.0f} MiB)"
        rows.append([title, of_time, "-" if np.isnan(memory) else of_memory])
    table(
        "Each feature at ten times its size / at its usual",
        ["feature", "time", "peak memory"],
        rows,
    )


PARTS = passes, features
