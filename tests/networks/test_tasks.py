"""Detectors, segmenters, regressions, separate labels and embeddings."""

from functools import cache

import numpy as np
import pytest
import torch
from support import assert_rate, p_of
from support.models import NAMES, Ending, Segmenter, areas, as_boxes, as_queries, blobs, thirds
from torch import nn

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector, shifts
from abn_drift.networks import finds
from abn_drift.networks.user_model import UserModel

pytestmark = pytest.mark.usefixtures("rough_causes")

X, NEW = blobs(400, 0) / 255, blobs(300, 1) / 255
NO_LEFT = blobs(40, 2, left=0.1) / 255
INPUT = torch.tensor(X).float().permute(0, 3, 1, 2)
KINDS = {
    "detection": lambda: {"model": Ending(as_boxes, NAMES)},
    "segmentation": lambda: {"model": Segmenter(), "task": "segmentation"},
    "regression": lambda: {
        "model": Ending(areas, ["red area", "blue area"]),
        "task": "regression",
        "y_ref": 1.1 * Ending(areas)(INPUT).detach(),
    },
    "multilabel": lambda: {
        "model": Ending(lambda logits: thirds(logits).sigmoid(), ["left", "middle", "right"]),
        "task": "multilabel",
        "y_ref": Ending(thirds)(INPUT).detach() > 0,
    },
    "embedding": lambda: {
        "model": Ending(lambda logits: logits[:, 1].flatten(1)),
        "task": "embedding",
    },
}
FAMILY = dict(zip(KINDS, ("boxes", "masks", "outputs", "labels", "embedding")))


@cache
def detector(task):
    return ABNDrift(X, verbose=0, **KINDS[task]())


def surveyed(model, task=None, output=None):
    watched = UserModel(model, {}, None)
    watched.survey(X[:8].astype("f"), task, output, None)
    return watched


@pytest.mark.full_causes
@pytest.mark.parametrize("task", KINDS)
def test_each_task_keeps_the_promise_and_finds_its_own_drift(task, tmp_path):
    cd = detector(task)
    assert cd.task == task and (cd.assumption is None or "compete" in cd.assumption)
    data = cd.predict(NO_LEFT, return_attention=True)["data"]
    assert dict(zip(data["families"], data["family_p_vals"]))[FAMILY[task]] < 0.05
    assert data["distance"] > 0.3 and data["attention_maps"].shape == (40, 16, 16)
    assert cd.explain(shifts.apply(NEW[:30], "blur")).cause_kind == "blur"
    online = ABNDriftOnline.from_detector(cd, ert=1000)
    assert (
        online.predict_many(blobs(150, 2, left=0.1) / 255)["data"]["is_drift"].any()
        and online.explain().task == task
    )

    save_detector(cd, tmp_path)
    again, rng, alarms = load_detector(tmp_path, allow_pickle=True), np.random.default_rng(0), []
    assert str(again.explain(NO_LEFT)) == str(cd.explain(NO_LEFT))
    pool = again.signals(NEW)
    for _ in range(100):
        batch, reference = np.split(rng.permutation(len(pool)), [20])
        again.set_reference(pool.take(reference))
        alarms.append(again.predict(pool.take(batch))["data"]["is_drift"])
    assert_rate(alarms)


@pytest.mark.full_causes
def test_a_detector_says_how_many_fewer_and_where(tmp_path):
    cd, count = detector("detection"), lambda x: (x[:, :8, :, 0] > 0.85).sum((1, 2)).mean() / 16
    e = cd.explain(NO_LEFT)
    assert e.outputs["red"] == pytest.approx((2.4, count(NO_LEFT)), abs=0.1)
    assert f'{1 - e.outputs["red"][1] / e.outputs["red"][0]:.0%} fewer "red"' in e.effect
    assert e.effect.endswith("most at the top left") and "blue" not in e.effect
    assert e.effect in str(e) and e.to_dict()["effect"] == e.effect and e.harm_level == "unclear"
    e.to_html(tmp_path / "report.html")
    assert "Boxes in an image" in (tmp_path / "report.html").read_text()
    assert "about as many" in cd.explain(NEW[:40]).effect
    assert "larger" in cd.explain(blobs(40, 3, size=6) / 255).effect
    with pytest.raises(ValueError, match="another task"):
        e.to_label(10)
    with pytest.raises(ValueError, match="return_probs"):
        cd.predict(NEW[:5], return_probs=True)


@pytest.mark.full_causes
def test_a_segmenter_says_which_class_shrank_and_where():
    e = detector("segmentation").explain(NO_LEFT)
    assert e.effect.startswith('"red" shrank from 6.') and "most at the top left" in e.effect
    assert e.outputs["blue"] == pytest.approx((16 / 24**2,) * 2, abs=1e-3)
    assert "lies" in detector("segmentation").explain(NEW[:40, ::-1]).effect


@pytest.mark.full_causes
def test_a_regression_says_how_its_outputs_moved_in_their_own_units():
    e = detector("regression").explain(NO_LEFT)
    true = Ending(areas)(torch.tensor(NO_LEFT).float().permute(0, 3, 1, 2)).mean(0).detach()
    assert [e.outputs[name][1] for name in ("red area", "blue area")] == pytest.approx(
        true, rel=1e-4
    )
    assert e.effect.startswith('"red area" fell') and "times its usual error" in e.effect


@pytest.mark.full_causes
def test_a_regression_that_starts_near_zero_and_fails_on_some_images():
    def count(logits):
        red = nn.functional.softplus(5 * thirds(logits)[:, :1])
        return red.where(logits[:, 2].amax((1, 2))[:, None] > 6, torch.nan)

    x = np.concatenate([blobs(8, 4, left=0) / 255, X[:150]])
    cd, grey = ABNDrift(x, model=Ending(count), task="regression", verbose=0), NEW[:40].copy()
    grey[:10, 16:] = 0.4
    e = cd.explain(grey)
    assert e.outputs["output 0"] == pytest.approx((30, 30), rel=0.25)
    assert e.effect == "gives NaN or infinity for 25% of the images"


@pytest.mark.full_causes
def test_days_that_differ_as_usual_show_no_effect_and_a_new_class_is_named():
    def days(seeds, most=1.0):
        rates = np.random.default_rng(seeds[0]).uniform(0.2 * most, most, len(seeds))
        return [blobs(20, seed, rate, rate) / 255 for seed, rate in zip(seeds, rates)]

    def third_class(logits):
        boxes = as_boxes(logits)
        return [{**b, "labels": b["labels"].where(b["boxes"][:, 1] < 20, 0)} for b in boxes]

    x, model = np.concatenate(days(range(20))), Ending(third_class, ["flat", "red", "blue"])
    cd = ABNDrift(x, model=model, groups=np.arange(400) // 20, verbose=0)
    # Blurred, so that every day is an alarm.
    found = [cd.explain(shifts.apply(day, "blur", 0.5)) for day in days(range(20, 40))]
    assert all(e.is_drift for e in found) and sum('"red"' in e.effect for e in found) <= 1
    assert cd._core.encoder.tested_classes == ["flat", "red", "blue"]


@pytest.mark.full_causes
def test_labels_are_watched_each_on_its_own():
    cd = detector("multilabel")
    e = cd.explain(NO_LEFT)
    assert e.vanished == ["left"] and e.class_shares["right"] == pytest.approx((0.8, 0.8), abs=0.15)
    assert (
        cd.accuracy == 1
        and cd.predict(NEW[:9], return_probs=True)["data"]["probs_test"].sum(1).max() > 2.9
    )


def test_detectors_of_both_conventions_give_the_same_boxes():
    def with_sigmoid(logits):
        queries = as_queries(logits)
        return {**queries, "logits": queries["logits"].softmax(2)[..., :-1].logit()}

    class OnLists(Ending):
        def forward(self, images):
            assert isinstance(images, list)
            return super().forward(images)

    models = Ending(as_boxes), Ending(as_queries), Ending(with_sigmoid), OnLists(as_boxes)
    first, *others = (surveyed(model).look(NEW[:20].astype("f")).finds for model in models)
    for found in others:
        for a, b in zip(first, found):
            for field in ("label", "score", "x", "y", "size"):
                np.testing.assert_allclose(
                    *(getattr(f, field)[f.amount > 0] for f in (a, b)), atol=1e-4
                )


def test_torchvisions_own_models_are_read_as_they_are():
    models = pytest.importorskip("torchvision.models")
    x = blobs(3, 0).repeat(3, 1).repeat(4, 2).astype("f") / 255
    options = {"weights_backbone": None, "num_classes": 4}
    for model, task in (
        (
            models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
                **options, rpn_post_nms_top_n_test=9
            ),
            "detection",
        ),
        (models.segmentation.lraspp_mobilenet_v3_large(**options), "segmentation"),
    ):
        watched = UserModel(model, {}, None)
        watched.survey(x, None, None, None)
        assert watched.head.task == task and len(watched(x).finds) == len(watched(x).map) == 3


@pytest.mark.parametrize(
    "end",
    [
        lambda logits: logits.softmax(1),
        lambda logits: logits.permute(0, 2, 3, 1),
        lambda logits: logits.argmax(1),
        lambda logits: logits.argmax(1, keepdim=True).float(),
        lambda logits: {"out": logits, "aux": -logits},
    ],
)
def test_masks_in_any_form_give_the_same_areas(end):
    expected, found = (
        surveyed(model, "segmentation").look(NEW[:5].astype("f")).finds
        for model in (Segmenter(), Ending(end))
    )
    for a, b in zip(expected, found):
        np.testing.assert_allclose([a.label, a.amount, a.x], [b.label, b.amount, b.x], atol=1e-6)


def test_one_mask_has_a_background_and_separate_masks_may_overlap():
    half = np.zeros((1, 6, 6, 1), "f")
    half[:, :3] = 0.9
    for masks, shares in (
        (half, [0.5, 0.5]),
        (np.concatenate([half, 0 * half + 0.8], 3), [0.5, 1]),
    ):
        (found,) = finds.of_masks(masks, "probabilities")
        assert np.bincount(found.label, found.amount) == pytest.approx(shares)


@pytest.mark.full_causes
def test_a_detector_that_finds_nothing_and_has_no_map(tmp_path):
    class Blind(nn.Module):
        def forward(self, x):
            return [
                {"boxes": torch.zeros(0, 4), "scores": torch.zeros(0), "labels": torch.zeros(0)}
                for _ in x
            ]

    cd = ABNDrift(X[:150], model=Blind(), verbose=0)
    assert p_of(cd, NEW[:30]) > 0.05
    covered = NEW[:30].copy()
    covered[:, 10:15, 10:15] -= 0.1
    e = cd.explain(covered)
    assert e.cause_kind == "local obstruction" and e.where.before is None and e.where.region.any()
    assert "attention_map" not in e.families and "no box with a score" in e.effect
    e.to_html(tmp_path / "report.html")
    assert "network looks" not in (tmp_path / "report.html").read_text() and e.plot()
    with pytest.raises(ValueError, match="return_attention"):
        cd.predict(NEW[:5], return_attention=True)


@pytest.mark.full_causes
def test_a_classifier_without_a_map_is_assumed_and_says_so(capsys):
    torch.manual_seed(0)
    cd = ABNDrift(X[:150], model=nn.Sequential(nn.Flatten(), nn.Linear(24 * 24 * 3, 3)))
    assert "task='classification'" in cd.assumption and cd.assumption in capsys.readouterr().err
    e = cd.explain(shifts.apply(NEW[:30], "noise"))
    assert e.cause_kind == "noise" and {"perception", "classes", "spectrum"} <= set(e.families)


@pytest.mark.parametrize(
    "end, options, message",
    [
        (lambda z: thirds(z).sigmoid(), {}, "do not add up to 1.*task='multilabel'"),
        (lambda z: z[:, 1].flatten(1).relu(), {}, "backbone's features"),
        (lambda z: nn.functional.normalize(thirds(z)), {}, "length of 1"),
        (areas, {"y_ref": X[:, 0, 0, 0]}, "not whole numbers.*'regression'"),
        (lambda z: areas(z)[:, :1], {"y_ref": np.arange(400) % 60}, "take 60 values"),
        (thirds, {"y_ref": np.ones((400, 3))}, "several values"),
        (lambda z: z[:, 1].flatten(1), {"y_ref": np.arange(400) % 3, "epochs": 1}, "hardly ever"),
        (lambda z: z, {}, r"\(3, 24, 24\).*task='segmentation'"),
        (lambda z: (thirds(z), thirds(z)), {}, r"'0' \(3,\), '1' \(3,\).*output="),
        (lambda z: {"a": thirds(z), "b": z}, {"output": "c"}, "one of 'a'"),
        (lambda z: z.flatten(2), {"task": "detection"}, "Wrap it"),
        (thirds, {"task": "segmentation"}, "a mask for each image"),
        (lambda z: z[:, :, :6].flatten(2), {"task": "segmentation"}, "a mask for each image"),
        (as_queries, {"task": "segmentation"}, "output="),
        (lambda z: {k: {"logits": thirds(z)} for k in "ab"}, {}, "'a.logits'.*output="),
        (lambda z: {"logits": thirds(z), "predicted_depth": z[:, 0]}, {}, "output="),
        (lambda z: (thirds(z), thirds(z), z), {}, "output="),
        (lambda z: [{**each, "boxes": each["boxes"] / 24} for each in as_boxes(z)], {}, "pixels"),
        (lambda z: {k: 24 * v for k, v in as_queries(z).items()}, {}, "not in pixels"),
        (lambda z: {k: v.sigmoid() for k, v in as_queries(z).items()}, {}, "not probabilities"),
        (thirds, {"task": "boxes"}, "a task among"),
        (thirds, {"task": "regression", "epochs": 2}, "no effect"),
        (thirds, {"task": "regression", "y_ref": np.ones(400)}, "3 outputs"),
        (as_boxes, {"y_ref": np.ones(400)}, "no effect"),
        (as_boxes, {"signals": "paper"}, "boxes"),
    ],
)
def test_what_is_in_doubt_is_refused(end, options, message):
    with pytest.raises(ValueError, match=message):
        ABNDrift(X, model=Ending(end), verbose=0, **options)


def test_an_output_is_picked_by_name_or_place():
    model = Ending(lambda z: {"features": z, "scores": thirds(z).softmax(1)})
    for output in ("scores", 1):
        head = surveyed(model, output=output).head
        assert (head.outputs, head.task, head.is_assumed) == (["scores"], "classification", False)


def test_a_task_needs_a_model():
    with pytest.raises(ValueError, match="task= would have no effect"):
        ABNDrift(X, task="detection")
