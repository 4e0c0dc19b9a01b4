"""The page of all feeds."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from support.commands import incidents, invoke
from support.histories import add_incident

from abn_drift.store.history import SILENT, History
from abn_drift.watch import page

# Shows the page at a phone's width and at a desktop's, and prints what it measures of each.
MEASURING_PAGE = """
<iframe src="page.html" width="360"></iframe><iframe src="page.html" width="1200"></iframe>
<script>
const measure = ({contentDocument: page}) => {
  const all = query => [...page.querySelectorAll(query)];
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scripts: page.scripts.length,
    states: all(".feed .state").map(e => e.textContent),
    pictures: all("img").filter(e => e.naturalWidth).length,
    bars: all(".timeline a").filter(e => e.offsetWidth && page.querySelector(e.hash)).length,
  };
};
const pages = [...document.querySelectorAll("iframe")];
onload = () => document.body.textContent = JSON.stringify(pages.map(measure));
</script>
"""
CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
)


def page_of(history, folder):
    page.write(history, folder / "page.html")
    return (folder / "page.html").read_text()


def test_the_title_counts_the_feeds_in_trouble(story):
    assert "<title>1 of 1 feed needs a look</title>" in story.page


def test_each_incident_has_pictures_from_before_and_after(story):
    cards = re.findall(r"<article.*?</article>", story.page, re.DOTALL)
    captions = [set(re.findall(r'<img [^>]*alt="(.*?)"', card)) for card in cards]
    assert captions == [{"Before", "After"}] * len(incidents(story.state))


def test_no_images_leaves_the_pictures_out(story, tmp_path):
    invoke("history", story.state, "--html", tmp_path / "page.html", "--no-images")
    assert "<img" not in (tmp_path / "page.html").read_text()


def test_a_feeds_name_is_escaped(history, tmp_path):
    history.feeds.get_or_add("<gate>")
    assert "&lt;gate&gt;" in page_of(history, tmp_path)


def test_only_incidents_that_overlap_lie_in_different_lanes(history, gate, tmp_path):
    gate.first_time = 0
    gate.last_time = 100
    for start, end in ((10, 30), (20, 40), (30, 50)):
        add_incident(history, gate, start, end)
    bars = re.findall(r"left: min\((\d+)\.00%.*?top: (\d+)\.0%", page_of(history, tmp_path))
    assert sorted(bars) == [("10", "0"), ("20", "50"), ("30", "0")]


def measured_in_chromium(folder):
    (folder / "outer.html").write_text(MEASURING_PAGE)
    command = ["chromium", *CHROMIUM_FLAGS.split(), f"--user-data-dir={folder / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium does not start as root otherwise.
        command.append("--no-sandbox")
    command.append((folder / "outer.html").as_uri())
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    return json.loads(re.search(r"\[\{.*\}\]", dom)[0])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("normal, silent", [(0, 0), (90, 9)])
def test_the_page_in_a_browser(normal, silent, story_state, tmp_path):
    with History(story_state) as history:
        gate = history.feeds.get_or_add("gate")
        for number in range(normal + silent):
            new = history.feeds.get_or_add(f"<script>{'x' * 80}{number}")
            feed = replace(gate, id=new.id, name=new.name, status="normal")
            history.feeds.save(feed)
            if number < silent:
                add_incident(history, feed, gate.last_time, key=SILENT)
        html = page_of(history, tmp_path)
    expected = {
        "overflow": 0,
        "scripts": 0,
        "states": ["fault", *["silent"] * silent, *["normal"] * normal],
        "pictures": html.count("<img"),
        "bars": len(incidents(story_state)),
    }
    assert measured_in_chromium(tmp_path) == [expected] * 2
