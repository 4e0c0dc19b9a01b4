"""Batches in which some images show a real defect, another source or an unseen class."""

from collections import Counter, defaultdict
from functools import cache

import numpy as np
import parts
import torch
from alibi_detect.cd import KSDrift, MMDDrift
from remembered import fit_remembering
from sklearn.linear_model import LogisticRegression

from abn_drift import ABNDrift

DINO, RESNET, DEFAULT = "DINOv2", "ResNet-18", "default"
N_REFERENCE = {"office": 450, "pcb": 300}  # Any other has 400. There are only 413 good boards.
BATCH_SIZES = {"office": 100}  # Any other has 50.
SHARES = (0, 0.05, 0.1, 0.2)
OTHER_DOMAINS = ("amazon", "dslr", "webcam")


@cache
def office_model(data):
    """Return a ResNet-18 with a linear head that was learnt on other domains, its transform and classes."""
    import timm

    images, index = parts.load("office", data)
    index = index[index["domain"].isin(OTHER_DOMAINS) & ~index["class"].isin(parts.UNSEEN_CLASSES)]
    index = index.groupby("class").sample(40, random_state=0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    features = backbone_features(model, transform, [images[i] for i in index.index])
    head = LogisticRegression(max_iter=500).fit(features, index["class"])
    model.reset_classifier(len(head.classes_))
    model.fc.weight.data = torch.tensor(head.coef_, dtype=torch.float32)
    model.fc.bias.data = torch.tensor(head.intercept_, dtype=torch.float32)
    return model.eval(), transform, list(head.classes_)


@torch.no_grad()
def backbone_features(model, transform, pictures):
    chunks = torch.stack([transform(picture) for picture in pictures]).split(32)
    pooled = [model.forward_head(model.forward_features(x), pre_logits=True) for x in chunks]
    return torch.cat(pooled).numpy()


class Trial:
    """A detector on one random reference, and the signals of the parts that its batches are drawn from."""

    def __init__(self, lab, title, network, seed):
        self.title = title
        self.rng = np.random.default_rng(seed)
        self.images, normal, new = parts.case(title, lab.args.data, lab.args.half)
        self.part_size = round(np.mean([len(each) for each in normal]))
        normal = [normal[i] for i in self.rng.permutation(len(normal))]
        cut = (lab.size or N_REFERENCE.get(title, 400)) // self.part_size
        self.reference = np.concatenate(normal[:cut])
        self.normal, self.new = normal[cut:][: lab.size], new[: lab.size]

        options = {"seed": seed, "verbose": 0}
        if self.part_size > 1:
            options["groups"] = np.repeat(np.arange(cut), [len(each) for each in normal[:cut]])
        self.detector = self._fit(lab, network, options)
        self.measured = np.concatenate([*self.normal, *self.new])
        self.signals = self.detector.signals(self._pictures(self.measured))

    def draw(self, share):
        """Return a batch's indices into the set, its signals, and which of its images are new."""
        n_parts = BATCH_SIZES.get(self.title, 50) // self.part_size
        n_new = round(share * n_parts)
        drawn = [self.new[i] for i in self.rng.permutation(len(self.new))[:n_new]]
        drawn += [self.normal[i] for i in self.rng.permutation(len(self.normal))[: n_parts - n_new]]
        indices = np.concatenate([drawn[i] for i in self.rng.permutation(len(drawn))])
        return indices, self.signals_of(indices), np.isin(indices, np.concatenate(self.new))

    def signals_of(self, indices):
        by_index = np.argsort(self.measured)
        return self.signals.take(by_index[np.searchsorted(self.measured, indices, sorter=by_index)])

    def rivals(self):
        """Return alibi-detect's tests on the embeddings of the whole reference, by name."""
        x = self.detector.signals(self._pictures(self.reference))["embedding"]
        torch.manual_seed(0)
        return {
            "MMDDrift": MMDDrift(x, backend="pytorch", device="cpu", n_permutations=100),
            "KSDrift": KSDrift(x),
        }

    def _pictures(self, indices):
        return [self.images[i] for i in indices]

    def _fit(self, lab, network, options):
        x_ref = self._pictures(self.reference)
        answers = lab.args.out / "answers" / network.lower()
        if network == DEFAULT:
            return ABNDrift(x_ref, "pytorch", epochs=1 if lab.quick else None, **options)
        if network == DINO:
            return fit_remembering(x_ref, "facebook/dinov2-small", answers, **options)
        model, transform, classes = office_model(lab.args.data)
        labels = parts.load("office", lab.args.data)[1]["class"].to_numpy()[self.reference]
        options = {**options, "transform": transform, "classes": classes, "y_ref": labels}
        return fit_remembering(x_ref, model, answers, **options)


def measure(lab, title, network, seed):
    """Return lists of outcomes, one for each batch, by names such as "ABNDrift 0.2"."""
    trial = Trial(lab, title, network, seed)
    rivals = trial.rivals()
    found = defaultdict(list)
    for share in SHARES:
        for _ in range(lab.trials(40 if share == 0 else 20, 2)):
            indices, batch, is_new = trial.draw(share)
            explanation = trial.detector.explain(batch)
            found[f"ABNDrift {share}"].append(explanation.is_drift)
            for name, rival in rivals.items():
                result = rival.predict(batch["embedding"])
                found[f"{name} {share}"].append(result["data"]["is_drift"])
            if share and explanation.is_drift:
                found["is fault"].append(explanation.status == "fault")
                found["is unfamiliar"].append(explanation.cause_kind == "unfamiliar content")
            if share == SHARES[-1]:
                found["top"].append(is_new[explanation.ranking[: is_new.sum()]].mean())
            if share == SHARES[-1] and title == "office":
                _note_photos(found, lab, indices, batch, explanation)
    if title == "office":
        for _ in range(lab.trials(5, 1)):
            _note_retraining(found, lab, trial)
    return found


def _note_photos(found, lab, indices, batch, explanation):
    """Note whether the interval holds the true accuracy, and whether each cluster is of one class."""
    labels = parts.load("office", lab.args.data)[1]["class"].to_numpy()[indices]
    classes = office_model(lab.args.data)[2]
    low, high = explanation.accuracy_interval
    found["holds"].append(low <= np.mean(np.array(classes)[batch["predicted"]] == labels) <= high)
    members = [labels[cluster.indices] for cluster in explanation.clusters]
    of_commonest = sum(max(Counter(each).values()) for each in members)
    found["purity"].append(of_commonest / max(sum(map(len, members)), 1))


@cache
def _office_features(data):
    images, index = parts.load("office", data)
    model, transform, _ = office_model(data)
    rows = np.flatnonzero(index["domain"] == "caltech")
    return dict(zip(rows, backbone_features(model, transform, [images[i] for i in rows])))


def _note_retraining(found, lab, trial):
    """Label 20 of 200 photos, of which 5% are bikes. Train a new head, and note its recall of other bikes."""
    labels = parts.load("office", lab.args.data)[1]["class"].to_numpy()
    features, rng = _office_features(lab.args.data), trial.rng
    bikes = rng.permutation(trial.measured[labels[trial.measured] == "bike"])
    batch = rng.permutation([*bikes[:10], *rng.permutation(np.concatenate(trial.normal))[:190]])
    explanation = trial.detector.explain(trial.signals_of(batch))
    for name, picks in ("to_retrain", explanation.to_retrain(20)), ("random", slice(20)):
        training = [*trial.reference, *batch[picks]]
        head = LogisticRegression(max_iter=500).fit(
            [features[i] for i in training], labels[training]
        )
        found[name].append(np.mean(head.predict([features[i] for i in bikes[10:]]) == "bike"))
