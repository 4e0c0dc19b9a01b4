"""A detector survives a save, by our functions or by alibi-detect's."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from alibi_detect import saving as host
from alibi_detect.cd.tensorflow import UAE, preprocess_drift
from support import digits, p_of, python
from support.saves import PLAIN_FILES, contents

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector

X = digits("reference")[0][:200]
NEW = digits("new")[0]


@pytest.fixture(scope="module")
def other(abn):
    """A detector that differs from `cd` in its backend and in every file."""
    return ABNDrift(X, "tensorflow", model=abn, signals="paper", verbose=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "imports, absent",
    [
        ("import abn_drift; from alibi_detect.saving import load_detector", "torch"),
        ("from alibi_detect.saving import load_detector; import abn_drift", "tensorflow"),
    ],
)
def test_the_host_loads_a_moved_save_where_only_the_other_framework_is(
    cd, other, tmp_path, imports, absent
):
    detector = cd if absent == "torch" else other
    host.save_detector(detector, tmp_path / "first")
    (tmp_path / "first").rename(tmp_path / "moved")
    np.save(tmp_path / "x.npy", NEW[:80])
    code = f"{imports}\ncd = load_detector(sys.argv[1]); print(cd.meta['backend'], *cd.score(sys.argv[2]))"
    backend, *found = python(code, tmp_path / "moved", tmp_path / "x.npy", without=[absent]).split()
    assert backend != detector.meta["backend"]
    assert list(map(float, found)) == pytest.approx(detector.score(NEW[:80]), rel=1e-6)


@pytest.fixture(scope="module")
def folders(cd, tmp_path_factory):
    """Saves of `cd` by us and by alibi-detect."""
    ours, hosts = tmp_path_factory.mktemp("ours"), tmp_path_factory.mktemp("hosts")
    save_detector(cd, ours)
    host.save_detector(cd, hosts)
    return ours, hosts


def test_both_savers_write_the_same_folder(folders):
    ours, hosts = map(contents, folders)
    assert set(ours) == PLAIN_FILES
    assert ours == hosts


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_save_holds_no_image(folders, dtype):
    everything = b"".join(contents(folders[0]).values())
    assert not any(image.astype(dtype).tobytes() in everything for image in X[:20])


def test_each_loader_reads_the_others_save(cd, folders):
    ours, hosts = folders
    explanation = str(cd.explain(NEW[:50] // 2))
    for loaded in (host.load_detector(ours), load_detector(hosts)):
        assert str(loaded.explain(NEW[:50] // 2)) == explanation
        assert (loaded.accuracy, loaded.meta) == (cd.accuracy, cd.meta)


def test_a_moved_save_loads_where_its_framework_is_absent(other, tmp_path, monkeypatch):
    host.save_detector(other, tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    monkeypatch.setattr("abn_drift.networks.backends.installed", lambda: ["pytorch"])
    loaded = host.load_detector(moved)
    assert loaded.meta["backend"] == "pytorch"
    assert loaded.score(NEW[:80]) == pytest.approx(other.score(NEW[:80]), rel=1e-6)


@pytest.mark.parametrize("rule", ["last", "reservoir_sampling"])
def test_updates_continue_across_a_save(abn, tmp_path, rule):
    cd = ABNDrift(X, model=abn, update_x_ref={rule: 150}, data_type="None", verbose=0)
    *before, next_, last = np.split(NEW[:400], 5)
    for batch in before:
        cd.predict(batch)
    host.save_detector(cd, tmp_path)
    loaded = host.load_detector(tmp_path)
    assert [p_of(loaded, x) for x in (next_, last)] == [p_of(cd, x) for x in (next_, last)]
    assert loaded.meta["data_type"] == "None"
    np.testing.assert_array_equal(*(d.get_config()["x_ref"] for d in (cd, loaded)))


def test_numpys_numbers_save_as_numbers(abn, tmp_path):
    numbers = {"p_val": np.float32(0.25), "batch_size": np.uint8(200), "seed": np.int8(3)}
    cd = ABNDrift(X, model=abn, update_x_ref={"last": np.uint16(100)}, verbose=False, **numbers)
    save_detector(cd, tmp_path)
    loaded = load_detector(tmp_path)
    assert loaded.predict(NEW[:300])["data"]["threshold"] == 0.25
    assert loaded.n_ref == 100
    save_detector(ABNDriftOnline.from_detector(cd, np.uint16(500), np.uint8(9)), tmp_path)
    assert load_detector(tmp_path).window_size == 9


def test_a_registered_function_needs_no_pickle(abn, tmp_path):
    encoder = tf.keras.Sequential(
        [tf.keras.Input((8, 8)), tf.keras.layers.Flatten(), tf.keras.layers.Dense(5)]
    )
    function = partial(preprocess_drift, model=UAE(encoder))
    cd = ABNDrift(X, model=abn, preprocess_fn=function, verbose=0)
    save_detector(cd, tmp_path)
    assert load_detector(tmp_path).score(NEW[:40]) == cd.score(NEW[:40])
    # The next save removes its model, although that lies in a subfolder.
    assert "preprocess_fn/model/model.h5" in contents(tmp_path)
    save_detector(ABNDrift(X, model=abn, signals="paper", verbose=0), tmp_path)
    assert set(contents(tmp_path)) == PLAIN_FILES


def test_other_functions_are_pickled_with_their_arguments(abn, tmp_path):
    functions = {
        "preprocess_fn": partial(np.multiply, 0.5),
        "preprocess_batch_fn": partial(np.flip, axis=1),
    }
    cd = ABNDrift(X, model=abn, verbose=0, **functions)
    save_detector(cd, tmp_path)
    with pytest.raises(ValueError, match="allow_pickle"):
        load_detector(tmp_path)
    assert load_detector(tmp_path, allow_pickle=True).score(NEW[:40]) == cd.score(NEW[:40])


@pytest.mark.slow
def test_code_from_a_script_loads_in_another(tmp_path):
    write = """
import numpy as np, torch, torch.nn.functional as F, abn_drift
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(1, 6, 3)
    def forward(self, x):
        return F.relu(self.conv(x)).mean((2, 3))
def preprocess(x):
    return np.sqrt(x)
x = np.random.default_rng(0).random((50, 8, 8))
cd = abn_drift.ABNDrift(x, model=Net(), preprocess_fn=preprocess, epochs=1)
abn_drift.save_detector(cd, sys.argv[1])
print(cd.score(np.eye(8)))
"""
    read = """
import numpy, abn_drift
print(abn_drift.load_detector(sys.argv[1], allow_pickle=True).score(numpy.eye(8)))
"""
    assert python(write, tmp_path, without=["tensorflow"]) == python(
        read, tmp_path, without=["tensorflow"]
    )
