"""Polling a large folder without listing all of it."""

import os
import time

import pytest

from abn_drift.watch import activity
from abn_drift.watch.folders import Folder
from abn_drift.watch.listing import FolderListing
from abn_drift.watch.options import Options


def write(folder, name, age=0):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "ab") as file:
        file.write(name.encode())
    os.utime(path, (0, time.time() - age))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Ten days' subfolders of ten files. A partial listing looks at three folders and five files."""
    monkeypatch.setattr(activity, "_ACTIVE_FOLDERS", 3)
    monkeypatch.setattr(activity, "_ACTIVE_FILES", 5)
    for number in range(100):
        write(tmp_path / "gate", f"cam/{number // 10}/{number}.jpg", age=1000 - number)
    return tmp_path / "gate"


@pytest.fixture
def listing(folder, history, gate, tmp_path):
    listing = FolderListing(str(folder), history, gate, Options(tmp_path, keep=0))
    listing.refresh()
    return listing


@pytest.fixture
def sizes(history, gate):
    return lambda: {
        name.decode(): size for name, (size, _) in history.files.stamps(gate.id).items()
    }


@pytest.mark.parametrize(
    "name", ["cam/9/new.jpg", "cam/10/deep/new.jpg", "top.mp4", "cam/9/99.jpg"]
)
def test_a_partial_listing_finds_what_a_camera_writes_next(name, folder, listing, sizes):
    for _ in range(2):  # It is new or changed, and then it grows.
        assert listing.refresh_active()
        write(folder, name)
        assert listing.refresh_active()
        assert sizes()[name] == (folder / name).stat().st_size


def test_a_partial_listing_leaves_out_what_a_listing_does(folder, listing, sizes):
    before = sizes()
    for name in "cam/9/.part.jpg", "cam/@eaDir/a.jpg", "cam/9/notes.txt":
        write(folder, name)
    (folder / "latest.jpg").symlink_to(folder / "cam/9/99.jpg")
    (folder / "cam/loop").symlink_to(folder)
    assert listing.refresh_active() and sizes() == before


def test_a_partial_listing_looks_at_few_files(listing, monkeypatch):
    looked_at, stat = [], os.stat
    monkeypatch.setattr(
        os, "stat", lambda path, **more: looked_at.append(path) or stat(path, **more)
    )
    assert listing.refresh_active()
    assert len(looked_at) < 12


def test_partial_listings_end_once_one_has_missed_a_file_or_the_folder(folder, listing, sizes):
    write(folder, "cam/0/0.jpg")  # A ring of files is overwritten from its oldest on.
    time.sleep(0.02)
    assert listing.refresh_active() and sizes()["cam/0/0.jpg"] == 11
    listing.refresh()
    assert sizes()["cam/0/0.jpg"] == 22 and not listing.refresh_active()


def test_a_folder_that_has_gone_needs_a_listing(folder, listing):
    folder.rename(folder.with_name("away"))
    assert not listing.refresh_active()


def test_a_folder_is_listed_whole_before_it_is_called_silent(folder, history, gate, tmp_path):
    reader = Folder(str(folder), history, gate, Options(tmp_path, keep=0))
    gate.images, gate.usual_gap, gate.learnt_until, gate.arrived_at = 100, 1, 0, time.time() - 35
    reader._whole_listing_took = 5
    for seconds_since_listing, is_needed in (20, True), (2, False):
        reader._whole_listing_at = time.time() - seconds_since_listing
        assert reader._needs_whole_listing == is_needed
