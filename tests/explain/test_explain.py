import io
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import av
import numpy as np
import pytest
from scipy import ndimage
from sklearn.metrics import roc_auc_score
from support import digits, scenes, write_folder
from support.feeds import days

from abn_drift import ABNDrift, shifts
from abn_drift.networks import train_abn

X, Y = scenes(200, seed=9)


@pytest.mark.parametrize(
    "kind, strength, words",
    [
        ("blur", "medium", "blur: softer"),
        ("noise", "medium", "noise: grainier"),
        ("brightness", 32, "brightness: brighter"),
        ("brightness", -32, "brightness: darker"),
        ("contrast", "medium", "contrast: lower"),
        ("colour", "medium", "colour: a cast toward red"),
        ("jpeg", "medium", "compression"),
        ("geometry", "medium", "geometry"),
        ("occlusion", "medium", "local obstruction"),
    ],
)
def test_causes(scene_cd, kind, strength, words):
    explanation = scene_cd.explain(shifts.apply(X, kind, strength, share=0.5))
    assert explanation.cause.startswith(words)
    assert explanation.cause_kind not in explanation.runners_up


@pytest.mark.parametrize(
    "kind, size", [("blur", 1.5), ("noise", 20), ("brightness", 40), ("contrast", 0.5)]
)
def test_sizes(scene_cd, kind, size):
    cause = scene_cd.explain(shifts.apply(X, kind, size)).cause
    assert float(re.search(r"about ([\d.]+)", cause)[1]) == pytest.approx(size, rel=0.25)


def test_motion_blur_and_impulse_noise(scene_cd):
    assert scene_cd.explain(ndimage.uniform_filter1d(X, 3, axis=1)).cause_kind == "blur"
    speckled = np.where(np.random.default_rng(0).random(X.shape) < 0.02, 255, X)
    assert scene_cd.explain(speckled).cause_kind == "noise"


def test_class_mix_names_the_class(cd):
    x, y = digits("new")
    assert cd.explain(x[y != 4]).cause.startswith('class mix: fewer "4"')


def test_a_batch_of_one_class_is_no_fault(cd):
    x, y = digits("new")
    explanation = cd.explain(x[y == 1])
    assert (explanation.status, explanation.cause_kind) == ("changed", "class mix")


@pytest.mark.parametrize("move", [lambda x: x[:, :, ::-1], lambda x: np.roll(x, 1, 2)])
def test_mirrored_or_moved_digits_are_geometry(cd, move):
    explanation = cd.explain(move(digits("new")[0]))
    assert (explanation.status, explanation.cause_kind) == ("fault", "geometry")


def test_h264_is_compression(scene_cd):
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("libx264", 25, width=16, height=16)
        for frame in [*(av.VideoFrame.from_ndarray(x, "rgb24") for x in X), None]:
            video.mux(stream.encode(frame))
    with av.open(io.BytesIO(file.getvalue())) as video:
        x = np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])
    assert scene_cd.explain(x).cause_kind == "compression"


def test_an_artefact_of_no_known_kind_is_a_fault_without_a_name(scene_cd):
    stripes = np.random.default_rng(0).normal(0, 10, (200, 16, 1, 1))
    explanation = scene_cd.explain(np.rint(X + stripes).clip(0, 255).astype(np.uint8))
    assert (explanation.status, explanation.cause_kind) == ("fault", "unsure")


@pytest.mark.parametrize("share", [0.25, 0.5])
@pytest.mark.parametrize("level", [0, 128])
def test_a_partly_covered_view(scene_cd, camera, share, level):
    for cd, x in ((scene_cd, X.copy()), (camera, days(1, 1))):
        x[:, -round(share * x.shape[1]) :] = level
        explanation = cd.explain(x)
        assert explanation.status == "fault" and explanation.cause_kind in (
            "local obstruction",
            "unsure",
        )


def test_a_wrong_scale_is_a_fault(scene_cd):
    assert scene_cd.explain(X.astype(np.uint16) * 257).cause.startswith("brightness: brighter")


def test_unfamiliar_content(scene_cd):
    other = digits("new")[0][:100].repeat(2, 1).repeat(2, 2)[..., None].repeat(3, 3)
    explanation = scene_cd.explain(other)
    assert (explanation.status, explanation.cause_kind) == ("changed", "unfamiliar content")


def test_no_drift_has_no_cause_but_a_ranking_and_an_accuracy(scene_cd):
    explanation = scene_cd.explain(X)
    assert not explanation.is_drift and explanation.cause is None
    assert sorted(explanation.ranking) == list(range(200)) and explanation.ranking.dtype.kind == "i"
    low, high = explanation.accuracy_interval
    assert (
        type(explanation.estimated_accuracy) is float
        and low <= explanation.reference_accuracy <= high
    )
    assert json.loads(json.dumps(explanation.to_dict()))["is_drift"] == 0


def test_ranking_and_share(scene_cd):
    explanation = scene_cd.explain(shifts.apply(X, "blur", share=0.1))
    hit = np.isin(explanation.ranking, shifts.chosen(200, 0.1))
    assert roc_auc_score(hit, -np.arange(200)) > 0.95
    assert explanation.share_affected == pytest.approx(0.1, abs=0.04)
    assert all(example.image is not None for example in explanation.worst)


def test_the_marked_region_covers_a_smudge(scene_cd):
    x = X.copy()
    x[:, 2:6, 10:14] = 0.7 * shifts.apply(X, "blur", 2)[:, 2:6, 10:14]
    explanation = scene_cd.explain(x)
    assert explanation.cause.startswith("local obstruction: fixed at the top right")
    assert explanation.where.marked[1:3, 5:7].all() and explanation.where.marked.mean() < 0.4


def test_explain_after_an_update_uses_the_reference_that_alarmed(scene_cd):
    cd = ABNDrift.from_config({**scene_cd.get_config(), "update_x_ref": {"last": 200}})
    batch = shifts.apply(X, "blur")
    p_val = cd.predict(batch)["data"]["p_val"]
    explanation = cd.explain(batch)
    assert (explanation.p_val, explanation.cause_kind) == (p_val, "blur")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


MARKUP = "<b onclick='x'>$\\bad{$ & {{7*7}}"


@pytest.fixture(scope="module")
def marked_up(abn, tmp_path_factory):
    x, y = digits("reference")
    cd = ABNDrift(x, y_ref=[f"{label}<i>" for label in y], model=abn, verbose=0)
    return cd.explain(
        write_folder(tmp_path_factory.mktemp("batch"), digits("new")[0][:30] // 3, [MARKUP] * 30)
    )


def assert_names_are_text(page):
    assert MARKUP in page.text and "<i>" in page.text
    assert not {"b", "i", "script"} & {tag for tag, _ in page.tags}


def test_the_report_is_offline_and_names_stay_text(marked_up, tmp_path):
    marked_up.to_html(tmp_path / "full.html")
    marked_up.to_html(tmp_path / "bare.html", images=False)
    full, bare = (Page((tmp_path / name).read_text()) for name in ("full.html", "bare.html"))
    assert_names_are_text(full)
    sources = [[a["src"] for _, a in page.tags if "src" in a] for page in (full, bare)]
    assert list(map(len, sources)) == [28, 2] and all(s.startswith("data:") for s in sources[0])
    assert [tag for tag, _ in Page(marked_up._repr_html_()).tags] == ["iframe"]
    assert marked_up.ranked_names[0].startswith(MARKUP)
    marked_up.plot().savefig(tmp_path / "plot.png")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_report_in_a_browser(marked_up, tmp_path):
    marked_up.to_html(tmp_path / "report.html")
    disabled = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["--headless", "--dump-dom", "--no-first-run", *(f"--disable-{x}" for x in disabled)]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    shown = subprocess.run(
        ["chromium", *flags, (tmp_path / "report.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert_names_are_text(Page(shown.stdout))


def test_the_report_leads_with_what_to_do_and_names_the_feed(scene_cd, tmp_path):
    def header(x, **options):
        explanation = scene_cd.explain(x, **options)
        explanation.to_html(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        assert str(tmp_path) not in page and "p =" not in page.partition("</header>")[0]
        return explanation, *re.search(r'<header class="(\w+)">(.*?)</h1>', page, re.S).groups()

    folder = write_folder(tmp_path / "line 2", shifts.apply(X[:40], "blur", "large"))
    times = np.datetime64("2024-05-17T09:30") + np.arange(40)
    for source in (folder, sorted(folder.iterdir())):
        explanation, tone, text = header(source, times=times)
        assert tone == "red" and text.endswith("Check the camera&#39;s focus")
        assert "line 2 · 17 May 2024, 09:30 to 10:09 · 40 images" in text
        assert "/" not in explanation.worst[0].name and explanation.start == "2024-05-17T09:30:00"
    explanation, tone, text = header(X)
    assert tone == "green" and text.endswith("Nothing to do")
    np.testing.assert_allclose(255 * explanation.means[0], scenes(1600, 0)[0].mean(0), atol=0.51)
    np.testing.assert_allclose(255 * explanation.means[1], X.mean(0))
    assert header(scene_cd.signals(X))[0].means[1] is None


def test_audit_of_a_sound_detector(scene_cd):
    audit = scene_cd.audit(X, batch_sizes=(5, 50, 500), trials=20)
    assert audit.trustworthy and list(audit.false_alarms) == [5, 50]
    assert audit.power["medium blur"] == {5: 1, 50: 1} and "medium blur" in str(audit)


def test_audit_blames_a_narrow_reference_and_suggests_a_distance(scene_cd):
    another_day = shifts.apply(X, "brightness", 12)
    audit = scene_cd.audit(another_day, batch_sizes=[50], trials=20)
    assert not audit.trustworthy and "too few days" in audit.reason
    tolerant = ABNDrift.from_config(
        {**scene_cd.get_config(), "min_distance": audit.suggested_min_distance}
    )
    assert (
        sum(tolerant.predict(batch)["data"]["is_drift"] for batch in np.split(another_day, 4)) <= 1
    )


def test_audit_and_explain_blame_a_model_that_trained_on_the_reference():
    x, y = scenes(200, 0)[0], np.arange(200) % 4
    cd = ABNDrift(x, model=train_abn(x, y, backend="pytorch", verbose=0), verbose=0)
    assert "trained on the reference" in cd.audit(X, batch_sizes=[50], trials=10).reason
    explanation = cd.explain(X)
    assert (explanation.status, explanation.cause_kind) == ("changed", "reference seen in training")
