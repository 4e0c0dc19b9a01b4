"""The HTML page and the figure."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from support import digits, scenes, write_folder
from support.explanations import made_up

from abn_drift import ABNDrift, shifts
from abn_drift.explain.place import Place
from abn_drift.explain.report import advice, colour_of, describe_time_span
from abn_drift.simulate.kinds import KINDS, OBSTRUCTION

X, _ = scenes(200, seed=9)
MARKUP = "<b onclick='x'>$\\bad{$ & {{7*7}}"


@pytest.mark.parametrize(
    "changes, action",
    [
        ({"status": "unknown", "harm_level": "harmful"}, "Send more images"),
        ({"status": "normal", "is_drift": False}, "Nothing to do"),
        ({"status": "normal", "harm_level": "harmful"}, "Check the model's results"),
        ({"status": "changed", "harm_level": "harmful"}, "Check the model's results"),
        ({"status": "changed", "cause_kind": "unsure"}, "Look at the images"),
        ({"status": "fault", "harm_level": "harmful"}, "Check the camera's focus"),
        ({"status": "fault", "cause_kind": "unsure"}, "Check the camera and its pipeline"),
        ({"status": "fault", "is_drift": False}, "No alarm, as you set it"),
    ],
)
def test_the_advice_for_each_status(changes, action):
    assert advice(made_up(**changes)).action == action


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_brings_its_own_advice(kind):
    assert advice(made_up(status="changed", cause_kind=kind)) == KINDS[kind].advice


@pytest.mark.parametrize(
    "status, colours",
    [
        ("normal", ["green", "green", "red"]),
        ("changed", ["blue", "amber", "red"]),
        ("fault", ["amber", "red", "red"]),
        ("unknown", ["grey", "grey", "grey"]),
    ],
)
def test_the_colour_follows_status_and_harm(status, colours):
    levels = "harmless", "unclear", "harmful"
    assert [colour_of(made_up(status=status, harm_level=level)) for level in levels] == colours


@pytest.mark.parametrize(
    "start, end, words",
    [
        ("2024-05-07T09:30:00", "2024-05-07T09:30:20", "7 May 2024, 09:30"),
        ("2024-05-07T09:30:00", "2024-05-07T10:09:00", "7 May 2024, 09:30 to 10:09"),
        ("2024-05-07T00:00:00", "2024-05-08T06:00:00", "7 May 2024, 00:00 to 8 May 2024, 06:00"),
        ("2024-05-07T00:00:00", "2024-05-09T00:00:00", "7 May 2024 to 9 May 2024"),
        (None, None, None),
    ],
)
def test_a_span_of_time_repeats_nothing(start, end, words):
    assert describe_time_span(start, end) == words


class Page(HTMLParser):
    """The tags, the `src` attributes and the text of some HTML."""

    def __init__(self, source):
        super().__init__()
        self.tags = []
        self.sources = []
        self.text = ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name == "src"]

    def handle_data(self, data):
        self.text += data


def html_of(explanation, folder, **options):
    explanation.to_html(folder / "report.html", **options)
    return (folder / "report.html").read_text()


def header_of(page):
    """Return the header's colour, and its source up to the end of the heading."""
    return re.search(r'<header class="(\w+)">(.*?)</h1>', page, re.S).groups()


def assert_names_are_text(page):
    assert MARKUP in page.text
    assert "<i>" in page.text
    assert not {"b", "i", "script"} & set(page.tags)


@pytest.fixture(scope="module")
def marked_up(abn, tmp_path_factory):
    """An explanation in which the names of classes and of files look like markup."""
    x, y = digits("reference")
    cd = ABNDrift(x, y_ref=[f"{label}<i>" for label in y], model=abn, verbose=0)
    dark = digits("new")[0][:30] // 3
    return cd.explain(write_folder(tmp_path_factory.mktemp("batch"), dark, [MARKUP] * 30))


def test_names_stay_text(marked_up, tmp_path):
    assert marked_up.ranked_names[0].startswith(MARKUP)
    assert_names_are_text(Page(html_of(marked_up, tmp_path)))


def test_the_report_embeds_all_its_pictures(marked_up, tmp_path):
    sources = Page(html_of(marked_up, tmp_path)).sources
    assert len(sources) == 28
    assert all(source.startswith("data:") for source in sources)


def assert_has_no_picture(source):
    assert not {"img", "svg", "canvas", "object"} & set(Page(source).tags)
    assert "base64" not in source


def test_without_images_no_picture_or_map_remains_but_the_names_do(marked_up, tmp_path):
    source = html_of(marked_up, tmp_path, images=False)
    assert_has_no_picture(source)
    assert marked_up.worst[0].name in Page(source).text


def test_without_images_no_outline_remains(tmp_path):
    patch = np.pad(np.ones((4, 4), bool), 2)
    place = Place(None, None, patch, patch, None, None, is_local=True)
    obstructed = made_up(cause_kind=OBSTRUCTION, where=place)
    assert len(Page(html_of(obstructed, tmp_path)).sources) == 1
    assert_has_no_picture(html_of(obstructed, tmp_path, images=False))


def test_a_notebook_gets_one_frame(marked_up):
    assert Page(marked_up._repr_html_()).tags == ["iframe"]


def test_the_figure_takes_no_name_for_maths(marked_up, tmp_path):
    marked_up.plot().savefig(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").stat().st_size > 0


def test_the_figure_needs_neither_pictures_nor_maps():
    figure = made_up().plot()
    assert "blur: softer" in figure.get_suptitle()
    assert figure.axes == []


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_names_stay_text_in_a_browser(marked_up, tmp_path):
    marked_up.to_html(tmp_path / "report.html")
    disabled = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["--headless", "--dump-dom", "--no-first-run", *(f"--disable-{x}" for x in disabled)]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    shown = subprocess.run(
        ["chromium", *flags, (tmp_path / "report.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert_names_are_text(Page(shown.stdout))


@pytest.fixture(scope="module", params=["folder", "list of files"])
def blurred_line(request, scene_cd, tmp_path_factory):
    """The explanation of 40 blurred files in the folder "line 2", taken a minute apart."""
    folder = tmp_path_factory.mktemp("lines") / "line 2"
    write_folder(folder, shifts.apply(X[:40], "blur", "large"))
    source = folder if request.param == "folder" else sorted(folder.iterdir())
    return scene_cd.explain(source, times=np.datetime64("2024-05-17T09:30") + np.arange(40))


def test_the_report_leads_with_what_to_do(blurred_line, tmp_path):
    page = html_of(blurred_line, tmp_path)
    colour, header = header_of(page)
    assert colour == "red"
    assert header.endswith("Check the camera&#39;s focus")
    assert "p =" not in page.partition("</header>")[0]


def test_the_report_names_the_feed_and_its_times(blurred_line, tmp_path):
    _, header = header_of(html_of(blurred_line, tmp_path))
    assert "line 2 · 17 May 2024, 09:30 to 10:09 · 40 images" in header
    assert blurred_line.start == "2024-05-17T09:30:00"


def test_the_report_gives_away_no_paths(blurred_line, tmp_path, tmp_path_factory):
    assert str(tmp_path_factory.getbasetemp()) not in html_of(blurred_line, tmp_path)
    assert "/" not in blurred_line.worst[0].name


def test_a_normal_batch_needs_nothing_done(tmp_path):
    normal = made_up(status="normal", is_drift=False, cause=None, cause_kind=None, p_val=0.5)
    page = html_of(normal, tmp_path)
    colour, header = header_of(page)
    assert colour == "green"
    assert header.endswith("Nothing to do")
    assert "p =" not in page.partition("</header>")[0]


def test_signals_alone_give_a_report_without_the_batchs_mean(scene_cd, tmp_path):
    explanation = scene_cd.explain(scene_cd.signals(X))
    assert explanation.means[1] is None
    text = Page(html_of(explanation, tmp_path)).text
    assert "the average of the reference" in text
    assert "the average of these images" not in text
