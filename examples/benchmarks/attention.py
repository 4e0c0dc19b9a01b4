"""Whether the attention map lies on the evidence, and what it adds to explanations and to the test."""

import io
import tarfile
from functools import partial

import numpy as np
import pandas as pd
import pasted
import timm
import torch
from lab import ALPHA, camera, open_lab, p_val, percent
from PIL import Image
from tables import table
from torchvision import transforms

from abn_drift import ABNDrift, shifts
from abn_drift.calibration.exact import ExactTest
from abn_drift.calibration.marginals import Marginals
from abn_drift.networks import convert_abn, load_abn, pytorch, save_abn, train_abn
from abn_drift.networks.architecture import ResNet14
from abn_drift.networks.network import BuiltIn
from abn_drift.networks.training import Training
from abn_drift.networks.weights import parts_of
from abn_drift.signals.families import ATTENDED

BACKENDS = ("pytorch", "tensorflow")
# For each kind of change, a plain strength and a faint one.
CHANGES = {
    "blur": (1.0, 0.45),
    "noise": (12, 3),
    "brightness": (32, 8),
    "contrast": (0.6, 0.9),
    "colour": (0.15, 0.04),
    "geometry": ("large", "small"),
}
# The layer that is changed, and the `changed_part` that is then right.
RIGHT_PART = {"objects": "object", "backgrounds": "background", "whole frame": "both"}


def trained(lab, key, x, y, backend="pytorch", seed=0):
    """Return an ABN with the default training. With the backend "published", its map is not tied."""
    path = lab.out / f"attention-{key}-{backend}-{seed}.safetensors"
    if not path.exists():
        epochs = lab.trials(None, 1)
        if backend == "published":
            architecture = ResNet14(*x.shape[1:], 10)
            model = pytorch.build(architecture, architecture.initial_weights(seed))
            training = Training(epochs, seed=seed, verbose=0)
            training.run(pytorch.Trainer(model), lambda i, _: (x[i], y[i]), len(x))
        else:
            model = train_abn(x, y, backend=backend, epochs=epochs, seed=seed, verbose=0)
        save_abn(convert_abn(model, "pytorch"), path)
    return load_abn(path, "pytorch")


def respond(model, x):
    """Return the predicted classes and the attention maps."""
    network = BuiltIn(*parts_of(model), "pytorch", None)
    parts = [network(x[i : i + 100]) for i in range(0, len(x), 100)]
    return np.hstack([p.perception.argmax(1) for p in parts]), np.vstack([p.map for p in parts])


def clutter(lab):
    data = lab.data("mnist")
    train = pasted.cluttered(*(part[-3000:] for part in data.train), seed=1)
    test = pasted.cluttered(*(part[:1000] for part in data.test), seed=2)
    rows = []
    for backend in (*BACKENDS, "published"):
        n_seeds = lab.trials(3 if backend == "published" else 5, 1)
        peaks, accuracies = [], []
        for seed in range(1, n_seeds + 1):
            model = trained(lab, "clutter", train.images(), train.labels, backend, seed)
            predicted, maps = respond(model, test.images())
            peaks.append(percent(test.holds(maps), False))
            accuracies.append(percent(predicted == test.labels, False))
        rows.append([backend, ", ".join(peaks), ", ".join(accuracies)])
    table("Digits among clutter, %, by seed", ["network", "peak on the digit", "accuracy"], rows)


def grad_cam(model, x):
    """Return the Grad-CAM maps for the top class.

    A transformer's last tokens reach no output, so its last block's input is read.
    """
    is_transformer = hasattr(model, "vit")
    kept = []
    layer = model.vit.encoder.layer[-1].layernorm_before if is_transformer else model.layer4
    hook = layer.register_forward_hook(lambda _, __, output: kept.append(output.requires_grad_()))
    logits = model.requires_grad_(False)(x)
    hook.remove()
    (gradient,) = torch.autograd.grad(getattr(logits, "logits", logits).max(1)[0].sum(), kept)
    features, gradient = (
        t[:, 1:].unflatten(1, (14, 14)) if is_transformer else t.permute(0, 2, 3, 1)
        for t in (kept[0].detach(), gradient)
    )
    return (features * gradient.mean((1, 2), keepdim=True)).sum(3).numpy()


def pointing(lab):
    """Every other photo is the reference, and served the design. The rest are measured."""
    import transformers

    with tarfile.open(lab.args.data / "objects.tar.gz") as tar:
        files = {m.name.split("/")[-1]: tar.extractfile(m).read() for m in tar if m.isfile()}
    boxes = pd.read_csv(io.BytesIO(files["objects.csv"]))
    names = sorted(name for name in files if name.endswith(".jpg"))[: lab.trials(None, 80)]
    photos = [Image.open(io.BytesIO(files[name])).convert("RGB") for name in names]
    inside = np.zeros((len(names[1::2]), 224, 224), bool)
    places = (np.arange(224) + 0.5) / 224
    for mask, name in zip(inside, names[1::2]):
        for b in boxes[boxes.file == name].itertuples():
            mask |= np.outer((b.y0 < places) & (places < b.y1), (b.x0 < places) & (places < b.x1))

    def hits(maps):
        peaks = np.unravel_index(maps.reshape(len(maps), -1).argmax(1), maps.shape[1:])
        rows, columns = ((np.array(peaks) + 0.5) * 224 / maps.shape[1]).astype(int)
        return percent(inside[np.arange(len(maps)), rows, columns])

    def measure(name, rng):
        mean, std = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
        if name.startswith("timm/"):
            model = timm.create_model(name.removeprefix("timm/"), pretrained=True).eval()
        else:
            model = transformers.ViTForImageClassification.from_pretrained(name)
            mean = std = 0.5
        steps = (
            transforms.Resize((224, 224)),
            transforms.ToTensor(),
            transforms.Normalize(mean, std),
        )
        x = torch.stack(list(map(transforms.Compose(steps), photos)))
        cd = ABNDrift(x[::2], model=model, task="classification", verbose=0)
        theirs = np.vstack([grad_cam(model, part) for part in x[1::2].split(8)])
        return [name, hits(cd.signals(x[1::2])["attention_map"]), hits(theirs)]

    models = ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "google/vit-base-patch16-224"]
    rows = [lab.result(f"pointing-{m.split('/')[1]}", partial(measure, m)) for m in models]
    rows += [["a random place", *[f"{100 * inside.mean():.1f}"] * 2]]
    rows += [["the centre", *[percent(inside[:, 112, 112])] * 2]]
    table("% of photos with the peak in a box", ["model", "our map", "Grad-CAM"], rows)


def pasted_sets(lab):
    """Yield each set's name, a detector, and scenes that it has not seen. The design used all but "goods"."""
    n = lab.trials(5900, 600)
    digits, photos = lab.data("mnist").train, lab.data("cifar10").train.x
    for name in lab.args.sets:
        if name == "labels":
            scenes = pasted.on_labels(digits.x[:n], digits.y[:n], photos[:n], 0)
        else:
            make = pasted.signs_on_streets if name == "signs" else pasted.goods_on_photos
            scenes = make(lab.args.data, n, 0)
        x, y = camera(scenes.images()), scenes.labels
        training, reference, test = (
            slice(n // 2),
            slice(n // 2, 3 * n // 4),
            slice(3 * n // 4, None),
        )
        model = trained(lab, name, x[training], y[training])
        cd = ABNDrift(x[reference], y_ref=y[reference], model=model, verbose=0)
        yield name, cd, pasted.Scenes(*(layer[test] for layer in scenes))


def changed(cd, scenes, layer, kind, strength):
    if layer == "whole frame":
        return cd.signals(camera(shifts.apply(scenes.images(), kind, strength), 1))
    layers = {layer: shifts.apply(getattr(scenes, layer), kind, strength)}
    return cd.signals(camera(scenes._replace(**layers).images(), 1))


def objects(lab):
    rng = np.random.default_rng(0)
    told, power = [], []
    for name, cd, scenes in pasted_sets(lab):
        own = cd._core.reference
        clean = cd.signals(camera(scenes.images(), 1))
        choices = own.families, [family for family in own.families if family is not ATTENDED]
        tests = [ExactTest(Marginals(own.rows, own.scaler.tolerances), each) for each in choices]

        def batches(signals, n, count):
            return [
                signals.take(rng.permutation(len(signals))[:n]) for _ in range(lab.trials(count, 2))
            ]

        def alarms(signals, count, own=own, tests=tests):
            drawn = batches(own.scale(signals), 20, count)
            return np.array([[p_val(test, batch) < ALPHA for test in tests] for batch in drawn])

        for layer, right in RIGHT_PART.items():
            parts, hits = {}, []
            for kind, (plain, faint) in CHANGES.items():
                found = map(cd.explain, batches(changed(cd, scenes, layer, kind, plain), 50, 20))
                parts[kind] = [e.changed_part for e in found if e.is_drift]
                hits.append(alarms(changed(cd, scenes, layer, kind, faint), 100))
            every = sum(parts.values(), [])
            each = ", ".join(
                f"{kind} {said.count(right)}/{len(said)}" for kind, said in parts.items()
            )
            shares = [
                percent([p == k for p in every], False)
                for k in ("object", "background", "both", None)
            ]
            told.append([name, layer, len(every), *shares, each])
            power.append([name, layer, *map(percent, np.vstack(hits).T)])
        power.append([name, "nothing", *map(percent, alarms(clean, 600).T)])
    header = [
        "set",
        "changed",
        "alarms",
        "object",
        "background",
        "both",
        "not told",
        "right, by kind",
    ]
    table("`changed_part` in batches of 50, % of alarms", header, told)
    table(
        "Faint changes in 600 batches of 20, % detected",
        ["set", "changed", "with `attended`", "without"],
        power,
    )


def main():
    parts = {part.__name__: part for part in (clutter, pointing, objects)}
    sets = ["labels", "signs", "goods"]
    lab = open_lab(
        __doc__,
        ("--parts", {"nargs": "+", "choices": list(parts), "default": list(parts)}),
        ("--sets", {"nargs": "+", "choices": sets, "default": sets[-1:]}),
    )
    for name in lab.args.parts:
        parts[name](lab)


if __name__ == "__main__":
    main()
