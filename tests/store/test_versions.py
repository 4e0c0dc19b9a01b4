"""A save records the weights of its tests, the versions of its families, its format and our version."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from support import FIXTURES, digits
from support.released import batches_of, darker_days

import abn_drift
from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector
from abn_drift.calibration.weights import DEFAULT_WEIGHTS
from abn_drift.signals import families
from abn_drift.signals.families import TONE
from abn_drift.state import unpack, write_checked
from abn_drift.store import checked, windows
from abn_drift.store.schema import FORMAT, dump_references, load_references

X = digits("reference")[0][:200]
NEW = digits("new")[0]
DIMMER = NEW[:30] // 4 * 3


@pytest.fixture(scope="module")
def saved(cd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    save_detector(cd, folder)
    return folder


def family_p_values(detector, x):
    data = detector.predict(x)["data"]
    return dict(zip(data["families"], data["family_p_vals"]))


def change_default_weights(monkeypatch):
    """Give every other family a hundredth of its shares, and every family heavier tails."""
    for i, (name, weights) in enumerate(DEFAULT_WEIGHTS.items()):
        factor = 0.01 if i % 2 else 1
        changed = replace(
            weights,
            exact={test: factor * share for test, share in weights.exact.items()},
            pooled={test: factor * share for test, share in weights.pooled.items()},
            runs=factor * weights.runs,
            tail_degrees=3,
        )
        monkeypatch.setitem(DEFAULT_WEIGHTS, name, changed)


def test_new_weights_change_a_new_fit(abn, monkeypatch):
    before = family_p_values(ABNDrift(X, model=abn, verbose=0), DIMMER)
    change_default_weights(monkeypatch)
    assert family_p_values(ABNDrift(X, model=abn, verbose=0), DIMMER) != before


@pytest.mark.parametrize(
    "change",
    [
        lambda cd: None,
        lambda cd: cd.set_reference(NEW[100:300]),
        lambda cd: cd.accept(NEW[100:160] // 2),
    ],
    ids=["as saved", "after set_reference", "after accept"],
)
def test_new_weights_leave_a_saved_detector_alone(saved, change, monkeypatch):
    def p_values():
        detector = load_detector(saved)
        change(detector)
        return family_p_values(detector, DIMMER)

    before = p_values()
    change_default_weights(monkeypatch)
    assert p_values() == before


@pytest.mark.parametrize(
    "name, batch",
    [
        ("format-1/built-in", "blurred"),
        ("format-2/built-in", "blurred"),
        ("format-2/periods", "moved"),
    ],
)
def test_new_weights_leave_an_earlier_format_alone(name, batch, monkeypatch):
    x = batches_of(FIXTURES / name)[batch]
    before = family_p_values(load_detector(FIXTURES / name), x)
    change_default_weights(monkeypatch)
    assert family_p_values(load_detector(FIXTURES / name), x) == before


def test_a_cameras_save_keeps_the_weights_and_tails_of_each_condition(monkeypatch, tmp_path):
    x = np.roll(darker_days(1, 7), 2, 2)
    camera = load_detector(FIXTURES / "format-2" / "periods")
    save_detector(camera, tmp_path)
    before = family_p_values(camera, x)
    change_default_weights(monkeypatch)
    assert family_p_values(load_detector(tmp_path), x) == before


def register_tone_2(monkeypatch):
    """Register, until the test ends, a version of "tone" that computes something else."""
    second = replace(TONE, version=2, compute=lambda inputs: TONE.compute(inputs) ** 2)
    monkeypatch.setitem(families.FAMILIES, TONE.name, TONE)
    monkeypatch.setitem(families.VERSIONS, (TONE.name, 2), None)
    families.register(second)


def tone_versions(detector):
    """Return the version of "tone" that a detector computes, and the one that it tests."""
    core = detector._core
    both = [*core.encoder.families, *core.reference.families]
    return [family.version for family in both if family == TONE]


def through_save(detector, folder):
    save_detector(detector, folder)
    return load_detector(folder)


def through_pickle(detector, _):
    return pickle.loads(pickle.dumps(detector))


each_way = pytest.mark.parametrize("copy", [through_save, through_pickle])


@each_way
def test_a_new_version_of_a_family_leaves_an_old_save_alone(cd, saved, copy, monkeypatch, tmp_path):
    before = family_p_values(cd, DIMMER)
    register_tone_2(monkeypatch)
    old = copy(load_detector(saved), tmp_path)
    assert tone_versions(old) == [1, 1]
    assert family_p_values(old, DIMMER) == before


@each_way
def test_a_new_fit_uses_and_keeps_the_new_version(cd, abn, copy, monkeypatch, tmp_path):
    first_tone = TONE.of(cd.signals(DIMMER))
    register_tone_2(monkeypatch)
    fitted = ABNDrift(X, model=abn, verbose=0)
    new = copy(fitted, tmp_path)
    assert tone_versions(new) == [2, 2]
    np.testing.assert_allclose(TONE.of(new.signals(DIMMER)), first_tone**2, rtol=1e-5)
    assert family_p_values(new, DIMMER) == family_p_values(fitted, DIMMER)


def test_an_unknown_version_of_a_family_is_refused(abn, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        register_tone_2(patch)
        save_detector(ABNDrift(X, model=abn, verbose=0), tmp_path)
    with pytest.raises(ValueError, match="version 2 of 'tone'. Upgrade abn-drift"):
        load_detector(tmp_path)


def test_the_config_shows_our_version(saved):
    assert f'written_by = "{abn_drift.__version__}"' in (saved / "config.toml").read_text()


@pytest.mark.parametrize("name", ["x_ref.npy", "c_ref.npy"])
def test_each_array_records_the_format_and_our_version(saved, name):
    state = unpack(np.load(saved / name))
    assert (state["format"], state["written_by"]) == (FORMAT, abn_drift.__version__)


LATER = {"format": FORMAT + 1, "written_by": "99.0"}
ADVICE = f"got format {FORMAT + 1}, written by abn-drift 99.0. Upgrade abn-drift"


def test_a_stream_of_a_later_format_is_refused_and_changes_nothing(cd, tmp_path):
    online = ABNDriftOnline.from_detector(cd, 100)
    online.predict_many(NEW[:3])
    online.save_state(tmp_path)
    (path,) = tmp_path.iterdir()
    state = checked.read(path, "stream")
    assert state["written_by"] == abn_drift.__version__
    write_checked(path, "stream", {**state, **LATER, "time": 9})
    with pytest.raises(ValueError, match=ADVICE):
        online.load_state(tmp_path)
    assert online.t == 3


@pytest.mark.parametrize(
    "kind, read",
    [
        ("window", windows.read),
        ("recent", lambda path: windows.read_recent(path, 0)),
        ("accepted", windows.read_accepted),
    ],
)
def test_a_servers_file_of_a_later_format_is_refused(kind, read, tmp_path):
    write_checked(tmp_path / "state", kind, LATER)
    with pytest.raises(ValueError, match=ADVICE):
        read(tmp_path / "state")


def test_a_reference_of_a_later_format_is_refused(cd):
    with pytest.raises(ValueError, match=ADVICE):
        load_references({**dump_references(cd._core.references), **LATER})


def test_a_window_that_has_only_the_earliest_fields_is_read(tmp_path):
    state = {"format": 2, "seen": 7, "pending": {}, "updated": None}
    write_checked(tmp_path / "window", "window", state)
    assert windows.read(tmp_path / "window") == windows.Window(seen=7)
