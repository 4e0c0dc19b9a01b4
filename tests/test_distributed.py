"""Against a real local Ray. Most of these tests are slow."""

import json
import os
import re
import signal
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from support import ROOT, digits, write_folder
from support.commands import STORY, aged, incidents, run
from support.feeds import days
from support.filming import write_days, write_video

from abn_drift import ABNDrift, save_detector, shifts
from abn_drift.cli import main

ray = pytest.importorskip("ray")
distributed = pytest.importorskip("abn_drift.distributed")
NEW = shifts.apply(digits("new")[0], "blur", 0.4, share=0.05)


@pytest.fixture(scope="module")
def cluster():
    """With a GPU that exists only in Ray's books."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ray, "init", partial(ray.init, num_gpus=1))
        distributed.connect(cpus=3)
    yield
    ray.shutdown()


def dataset(x):
    return ray.data.from_numpy(np.array_split(x, 12))


def undated_files(folder):
    return write_folder(folder, days(1, 2))


def dated_files(folder):
    return write_days(folder, days(10, 1))


def videos(folder):
    for hour in (9, 10):
        write_video(folder / f"2024-05-17T{hour:02}-30-00.mkv", days(1, hour))
    return folder


@pytest.mark.parametrize(
    "write",
    [
        dated_files,
        *(pytest.param(w, marks=pytest.mark.slow) for w in (undated_files, videos)),
    ],
)
def test_ordered_data_keeps_its_times_and_names(cluster, camera, write, tmp_path):
    (folder := tmp_path / "2020-01-01T10-00-00").mkdir()
    x = write(folder)
    here = camera.signals(x)
    there = distributed.signals(camera, distributed.from_files(x), workers=1)
    for column in ("name", "time", "digest"):
        np.testing.assert_array_equal(there[column], here[column], err_msg=column)
    assert camera.score(there) == pytest.approx(camera.score(here), rel=1e-3)


def test_our_ray_keeps_to_the_loopback_address(cluster):
    import psutil  # Ray brings it.

    me = psutil.Process()
    addresses = set()
    for process in (me, *me.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            for link in getattr(process, "net_connections", process.connections)():
                addresses |= {
                    end.ip.removeprefix("::ffff:") for end in (link.laddr, link.raddr) if end
                }
    assert addresses == {"127.0.0.1"}


def test_a_ray_that_cannot_be_kept_to_the_loopback_address_is_not_started(monkeypatch):
    monkeypatch.delattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER")
    with pytest.raises(ValueError, match="kept to the loopback address.*RAY_ADDRESS"):
        distributed.cluster._start_local_ray(cpus=1)


@pytest.mark.slow
def test_the_command_line_on_ray(cd, tmp_path):
    save_detector(cd, tmp_path / "detector")
    folder = write_folder(tmp_path / "new", NEW)
    done = run("check", tmp_path / "detector", folder, "--ray", "--json")
    result, expected = json.loads(done.stdout), cd.explain(folder)
    assert done.returncode == expected.is_drift
    assert result["p_val"] == pytest.approx(expected.p_val)
    assert result["ranked_names"][:3] == expected.ranked_names[:3]


@pytest.mark.slow
def test_a_batch_gives_the_result_of_one_process(cluster, cd):
    signals = distributed.signals(cd, dataset(NEW), column="data", workers=2)
    assert cd.score(signals) == pytest.approx(cd.score(NEW))


@pytest.mark.slow
def test_a_new_reference_gives_the_result_of_one_process(cluster, cd):
    here, there = (ABNDrift.from_config(cd.get_config()) for _ in range(2))
    here.set_reference(NEW[:300])
    distributed.set_reference(there, dataset(NEW[:300]), column="data", workers=1)
    assert there.n_ref == 300
    assert there.score(NEW[300:]) == pytest.approx(here.score(NEW[300:]))


@pytest.mark.slow
def test_arrays_keep_their_labels(cluster, cd, tmp_path):
    np.savez(tmp_path / "x.npz", x=NEW, y=digits("new")[1])
    there = distributed.signals(cd, distributed.from_files(tmp_path / "x.npz"), workers=1)
    np.testing.assert_array_equal(there["label"], digits("new")[1])


@pytest.mark.slow
def test_a_replay_of_several_feeds_gives_the_incidents_of_one_process(cluster, camera, tmp_path):
    save_detector(camera, tmp_path / "saved")
    folders = [aged(write_days(tmp_path / name, STORY[i:])) for i, name in enumerate("ab")]
    next(folders[1].glob("*03-02*")).write_bytes(b"no picture")
    for state, options in (("here", []), ("there", ["--ray"])):
        options += ["--state", tmp_path / state, "--detector", tmp_path / "saved", "--once"]
        assert main(["watch", *map(str, [*map(aged, folders), *options])]) == 0
    assert incidents(tmp_path / "there") == incidents(tmp_path / "here") != []


@pytest.mark.slow
@pytest.mark.parametrize("gpus, visible", [(0, ""), (1, "0")])
def test_workers_see_a_gpu_only_if_they_are_given_one(cluster, abn, gpus, visible):
    driver = os.getpid()

    def check(x):
        assert os.getpid() == driver or os.environ["CUDA_VISIBLE_DEVICES"] == visible
        return x

    cd = ABNDrift(digits("reference")[0][:100], model=abn, preprocess_fn=check, verbose=0)
    signals = distributed.signals(cd, dataset(NEW), column="data", workers=1, gpus=gpus)
    assert cd.score(signals) == pytest.approx(cd.score(NEW))


@pytest.mark.slow
def test_the_same_result_when_a_worker_is_killed(cluster, abn, tmp_path):
    driver = os.getpid()
    marker = str(tmp_path / "killed")
    fatal = NEW[250].copy()

    def die_once(x):
        if os.getpid() != driver and (x == fatal).all((1, 2)).any() and not os.path.exists(marker):
            open(marker, "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        return x

    cd = ABNDrift(digits("reference")[0], model=abn, preprocess_fn=die_once, verbose=0)
    signals = distributed.signals(cd, dataset(NEW), column="data", workers=2)
    assert os.path.exists(marker)
    np.testing.assert_array_equal(signals["digest"], cd.signals(NEW)["digest"])
    assert cd.score(signals) == pytest.approx(cd.score(NEW))


@pytest.mark.slow
def test_the_code_in_the_docs(cluster, cd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder("archive", NEW[:300])
    write_folder("today", NEW[300:])
    names = {"cd": ABNDrift.from_config(cd.get_config())}
    page = (ROOT / "docs" / "scaling.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    assert names["cd"].n_ref == 300
    assert names["result"]["data"]["n_images"] == len(NEW) - 300
