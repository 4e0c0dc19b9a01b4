"""A running `abn-drift ui`, and a real browser that reaches nothing else."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
_QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@contextmanager
def serving(state, *options):
    """Run `abn-drift ui` on a free port, and give the address that it prints."""
    command = [Path(sys.executable).with_name("abn-drift"), "ui", state, "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
            process.communicate()
    assert process.returncode == 0


@contextmanager
def browsing(width=1200):
    """Give a tab of Chromium. No script of its pages may fail, and none may break the content policy."""
    from playwright.sync_api import sync_playwright

    errors = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=_QUIET.split()
        )
        tab = browser.new_page(viewport={"width": width, "height": 800})
        tab.on("pageerror", errors.append)
        tab.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        yield tab
    assert not errors


def overflow_of(tab):
    """Return the pixels by which a page is wider than its window."""
    return tab.evaluate("document.documentElement.scrollWidth - innerWidth")
