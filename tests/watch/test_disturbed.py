"""Several feeds, through random outages, returns, restarts, kills and bad files."""

import random
import re
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import ExitStack, closing
from fractions import Fraction

import numpy as np
import pytest
from support.commands import STORY, aged, feeds, incidents, invoke, watching
from support.feeds import blurred, days
from support.filming import wait_for, webhook, write_days, write_video

from abn_drift.store.history import FILE

pytestmark = pytest.mark.slow

FRAMES = {
    "gate": np.concatenate([STORY[:144], days(10, 5), STORY[144:]]),
    "dock": np.concatenate([days(12, 6), blurred(days(6, 7)), days(8, 8)]),
}
N_DELIVERIES = 8


def picture_incidents(state):
    """Return the incidents that the images alone decide. Their ids count the others too."""
    found = [each for each in incidents(state) if each["status"] != "unknown"]
    return sorted(({**each, "id": None} for each in found), key=lambda e: (e["feed"], e["start"]))


class Site:
    """Two cameras' folders and one of video segments, which are filled in parts, and the `watch` on them."""

    def __init__(self, root, detector, *options):
        self.root = root
        self.state = root / "state"
        self.folders = [root / name for name in (*FRAMES, "yard")]
        for folder in self.folders:
            folder.mkdir(parents=True)
        self.arguments = *self.folders, "--state", self.state, "--detector", detector, *options
        self.running = ExitStack()
        self.n_kills = self.n_bad_files = 0

    def deliver(self, number):
        """Let the next part of each feed arrive, in one step."""
        for name, frames in FRAMES.items():
            indices = np.array_split(np.arange(len(frames)), N_DELIVERIES)[number]
            part = aged(write_days(self.root / "upload", frames[indices], int(indices[0])))
            part.rename(self.root / name / f"part{number}")
        (self.root / "upload").mkdir()
        segment = self.root / "upload" / f"2024-01-01T10-{4 * number:02}-00.mkv"
        write_video(segment, np.split(STORY, N_DELIVERIES)[number], rate=Fraction(1, 10))
        aged(segment.parent).rename(self.root / "yard" / f"part{number}")

    def start(self):
        self.process = self.running.enter_context(watching(*self.arguments, "--metrics", "off"))
        assert any("is watching" in line for line in self.process.stderr)

    def kill(self, rng):
        self.running.close()
        self.n_kills += 1
        self.start()

    def restart(self, rng):
        self.process.terminate()
        assert self.process.wait(60) == 0
        self.running.close()
        self.start()

    def take_a_folder_away(self, rng):
        folder = rng.choice(self.folders)
        away = folder.rename(self.root / "away")
        time.sleep(rng.uniform(0.5, 3))
        away.rename(folder)

    def archive_by_copy_and_delete(self, rng):
        part = rng.choice(sorted(rng.choice(self.folders[:2]).iterdir()))
        if part.is_dir():
            shutil.copytree(part, part.with_name(f"{part.name}-old"), copy_function=shutil.copyfile)
            shutil.rmtree(part)

    def add_a_bad_file(self, rng):
        self.n_bad_files += 1
        path = (
            rng.choice(self.folders)
            / f"bad{self.n_bad_files}{rng.choice(['.jpg', '.mp4', '.dcm'])}"
        )
        path.write_bytes(rng.choice([b"", b"\xff\xd8 half", rng.randbytes(999)]))

    def lock_the_history(self, rng):
        with closing(
            sqlite3.connect(self.state / FILE, timeout=60, isolation_level=None)
        ) as database:
            database.execute("BEGIN IMMEDIATE")
            time.sleep(rng.uniform(1, 4))


@pytest.mark.parametrize("seed", [0])
def test_disturbances_change_neither_the_images_nor_their_incidents(saved_camera, tmp_path, seed):
    calm = Site(tmp_path / "calm", saved_camera)
    for number in range(N_DELIVERIES):
        calm.deliver(number)
    invoke("watch", *calm.arguments, "--once")
    counts = {name: feed["images"] for name, feed in feeds(calm.state).items()}
    assert counts == {"yard": len(STORY), **{name: len(x) for name, x in FRAMES.items()}}

    rng = random.Random(seed)
    with webhook() as (address, messages):
        site = Site(tmp_path / "disturbed", saved_camera, "--notify", f"json://{address}")
        disturbances = [
            site.kill,
            site.kill,
            site.restart,
            site.lock_the_history,
            site.lock_the_history,
        ]
        disturbances += [site.take_a_folder_away, site.archive_by_copy_and_delete] * 4
        disturbances += [site.add_a_bad_file] * 3
        rng.shuffle(disturbances)
        with site.running:
            site.start()
            for number, some in enumerate(np.array_split(disturbances, N_DELIVERIES)):
                site.deliver(number)
                for disturb in some:
                    time.sleep(rng.uniform(0, 2))
                    disturb(rng)
            wait_for(lambda: all(f["images"] >= counts[n] for n, f in feeds(site.state).items()))
        invoke("watch", *site.arguments, "--once")

    assert {name: feed["images"] for name, feed in feeds(site.state).items()} == counts
    assert picture_incidents(site.state) == picture_incidents(calm.state)
    assert len(picture_incidents(calm.state)) >= 4
    heard = Counter(re.search(r"Incident \w+ \w+", each["message"])[0] for each in messages)
    assert len(heard) == sum(2 if each["end"] else 1 for each in incidents(site.state))
    assert heard.total() - len(heard) <= site.n_kills + 1
