"""A detector that a release saved opens whole in every later one.

Whole means that its network, reference, settings, accepted conditions and position are kept, that it
keeps its false-alarm promise, and that it finds the clear drift that it found. P-values and causes may
improve, so these tests leave alone what the fixtures recorded of those.
"""

import json
import shutil

import numpy as np
import pytest
from support import FIXTURES, assert_rate, scenes
from support.feeds import blurred
from support.released import (
    accepted_batch,
    batches_of,
    clean_batch,
    grey_days,
    last_result,
    reference_images,
    released,
    served,
    turned_days,
)

from abn_drift import ABNDriftOnline, load_detector, save_detector
from abn_drift.signals.families import answer_of
from abn_drift.state import checksum, unpack
from abn_drift.store import checked
from abn_drift.store.schema import FORMAT
from abn_drift.view.model import IS_LOST

SAVED = [path.parent for path in released("format-*/*/config.toml")]
ONLINE = [folder for folder in SAVED if folder.name.startswith("online")]
BATCH = [folder for folder in SAVED if folder not in ONLINE]
CAMERAS = [folder for folder in SAVED if folder.name.endswith(("periods", "camera"))]
WITH_ACCEPTED = [*released("format-2/*periods"), *released("format-3/built-in")]


def each_of(folders, quick=None):
    """Run a test on each folder. If some are named as `quick`, the others are slow."""
    cases = []
    for folder in folders:
        name = f"{folder.parent.name}/{folder.name}"
        is_slow = quick is not None and name not in quick
        cases.append(pytest.param(folder, id=name, marks=[pytest.mark.slow] if is_slow else []))
    return pytest.mark.parametrize("folder", cases)


def load(folder):
    if folder.name == "keras":
        pytest.importorskip("keras", "3.15", reason="Keras cannot read a later Keras's files")
    if folder.name.startswith("onnx"):
        pytest.importorskip("onnxruntime")
    return load_detector(folder, allow_pickle=folder.name == "pytorch")


@pytest.fixture(scope="module")
def shared():
    """Gives each save loaded once, for tests that leave it as it is."""
    detectors = {}

    def get(folder):
        if folder not in detectors:
            detectors[folder] = load(folder)
        return detectors[folder]

    return get


def recorded_of(folder):
    return json.loads((folder.parent / "results.json").read_text())[folder.name]


def test_every_kind_has_a_fixture():
    both = {"built-in", "pytorch", "keras", "online"}
    first = {*both, "named"}
    second = {*both, "onnx-segmenter", "onnx-detector", "periods", "online-periods"}
    third = {*both, "camera", "online-camera"}
    for version, kinds in {"format-1": first, "format-2": second, "format-3": third}.items():
        assert {folder.name for folder in SAVED if folder.parent.name == version} == kinds


@each_of(SAVED)
def test_the_reference_is_kept(folder, shared):
    detector, recorded = shared(folder), recorded_of(folder)
    assert detector.n_ref == recorded["n_ref"]
    assert detector.accuracy == pytest.approx(recorded["accuracy"])
    assert detector.calibration == recorded.get("calibration", "independent")


@each_of(SAVED)
def test_the_references_own_images_give_its_saved_signals(folder, shared):
    """This shows that the network, the families and the scaler all still compute what they did."""
    core = shared(folder)._core
    reference = core.reference
    scaled = reference.scale(core.observe(reference_images(folder.name)))
    index_of = {digest: i for i, digest in enumerate(scaled["digest"].tolist())}
    again = scaled.take([index_of[digest] for digest in reference.rows["digest"].tolist()])
    # A camera's rows were scaled fold by fold, by scalers that a save does not keep.
    families = [answer_of(again)] if folder in CAMERAS else reference.families
    for family in families:
        np.testing.assert_allclose(
            family.of(again), family.of(reference.rows), rtol=0.02, atol=0.02, err_msg=family.name
        )


@each_of(SAVED)
def test_the_settings_are_kept(folder, shared):
    settings = shared(folder)._core.settings
    rule = {"reservoir_sampling": 50} if folder.name == "built-in" else None
    assert (settings.p_val, settings.verbose, settings.update_x_ref) == (0.05, 0, rule)


@each_of([folder for folder in SAVED if folder.name == "pytorch"])
def test_the_choice_of_signals_is_kept(folder, shared):
    names = [family.name for family in shared(folder)._core.reference.families]
    assert names == ["attention", "perception", "attention_map"]


@each_of(ONLINE)
def test_a_stream_keeps_its_settings_and_position(folder, shared):
    detector = shared(folder)
    assert (detector.ert, detector.window_size) == (100, 10)
    assert detector.t == 5
    assert len(detector._stream.recent) == 5


@each_of([folder for folder in ONLINE if folder.parent.name == "format-2"])
def test_a_stream_of_format_2_keeps_the_state_of_its_tests(folder, shared):
    stream = shared(folder)._stream
    (path,) = folder.glob("state/*")
    saved = checked.read(path, "stream")
    assert stream.n_counted == saved["counted"]
    np.testing.assert_array_equal(stream.log_odds, saved["odds"])
    for state, old in zip(stream.states, saved["evidence"], strict=True):
        if folder in CAMERAS:
            assert state.change_time == old["since"]
        else:
            assert (state.stall_sum, state.stall_began) == (old["earned"], old["since"])


@each_of([folder for folder in ONLINE if folder.parent.name == "format-3"])
def test_a_stream_of_format_3_keeps_the_state_of_its_tests(folder, shared):
    stream = shared(folder)._stream
    (path,) = folder.glob("state/*")
    saved = checked.read(path, "stream")
    assert stream.n_counted == saved["n_counted"]
    np.testing.assert_array_equal(stream.log_odds, saved["log_odds"])
    for state, old in zip(stream.states, saved["states"], strict=True):
        np.testing.assert_equal({key: getattr(state, key) for key in old}, old)


@each_of(released("format-3/*camera"))
def test_a_fixed_view_is_kept(folder, shared):
    core = shared(folder)._core
    own, turned = (
        core.reference.scale(core.observe(x)) for x in (grey_days(1, 100), turned_days(1, 100))
    )
    assert not own[IS_LOST].any()
    assert turned[IS_LOST].all()


@each_of(WITH_ACCEPTED)
def test_accepted_conditions_are_kept(folder, shared):
    core = shared(folder)._core
    assert len(core.references.conditions) == 2
    batches = (core.observe(accepted_batch(folder.name, seed)) for seed in range(100, 110))
    assert_rate([core.test(batch).verdict.is_drift for batch in batches])


@each_of(SAVED)
def test_the_clear_drift_is_still_found(folder, shared):
    detector = load(folder) if folder in ONLINE else shared(folder)
    recorded = recorded_of(folder)
    (drifted,) = (x for name, x in batches_of(folder).items() if recorded[f"{name} is_drift"])
    if folder in ONLINE:
        assert last_result(detector, drifted)["is_drift"]
    else:  # Unlike `predict`, this never updates the reference.
        assert detector.score(drifted)[0] < detector.p_val


@each_of(
    BATCH, quick={"format-1/built-in", "format-2/periods", "format-3/built-in", "format-3/camera"}
)
def test_a_batch_detector_keeps_its_false_alarm_promise(folder, shared):
    detector = shared(folder)
    p_values = [detector.score(clean_batch(folder.name, seed))[0] for seed in range(100, 200)]
    assert_rate([p_val < detector.p_val for p_val in p_values], detector.p_val)


@each_of(ONLINE, quick={"format-2/online", "format-3/online"})
def test_an_online_detector_keeps_its_false_alarm_promise(folder):
    detector = load(folder)
    frames = np.concatenate([clean_batch(folder.name, seed) for seed in range(100, 150)])
    signals = detector._core.observe(frames)
    alarms = []
    for i in range(len(signals)):
        alarms.append(last_result(detector, signals.take([i]))["is_drift"])
        if alarms[-1]:
            detector.reset_state()
    assert_rate(alarms, 1 / detector.ert)


@pytest.fixture
def resumed_server(tmp_path):
    """A served feed that has gone on from a copy of the server's state of format 3."""
    pytest.importorskip("mlserver")
    from support.served_feeds import open_released_feed

    (folder,) = released("format-3")
    state = shutil.copytree(folder / "server", tmp_path / "server")
    feed = open_released_feed(folder / "built-in", state)
    yield feed
    feed.close()


def test_a_server_keeps_its_position_and_its_updated_and_accepted_references(resumed_server):
    recorded = recorded_of(*released("format-3/server"))
    conditions = resumed_server._detector.references.conditions
    assert resumed_server.n_seen == recorded["seen"]
    assert [each.n_seen for each in conditions] == recorded["seen by condition"]


def test_a_server_keeps_its_recent_images(resumed_server):
    assert sum(map(len, resumed_server._recent)) == resumed_server.n_seen


def test_a_server_fills_the_window_that_it_had_begun_and_finds_its_blur(resumed_server):
    outputs = resumed_server.take(resumed_server.observe(blurred(scenes(12, 100)[0])))
    assert (outputs["n_images"].tolist(), outputs["is_drift"].tolist()) == ([20], [1])


def test_a_servers_window_of_format_2_is_kept():
    folder = FIXTURES / "format-2"
    cd, window = served(folder)
    recorded = recorded_of(folder / "window")
    assert (window.seen, window.quiet_until) == (recorded["seen"], recorded["quiet_until"])
    assert [len(signals) for signals in window.pending] == [8]
    assert cd.predict(*window.pending)["data"]["is_drift"]


@each_of([folder for folder in SAVED if folder.name == "built-in" or folder in ONLINE])
def test_saving_again_gives_the_present_format_and_the_same_results(folder, tmp_path):
    detector = load(folder)
    save_detector(detector, tmp_path)
    assert f"format = {FORMAT}" in (tmp_path / "config.toml").read_text()
    again = load_detector(tmp_path)
    for x in batches_of(folder).values():
        np.testing.assert_equal(last_result(again, x), last_result(detector, x))


@pytest.mark.parametrize("name", ["built-in", "online"])
def test_a_format_1_detector_gains_a_status(name):
    folder = FIXTURES / "format-1" / name
    detector = load(folder)
    x = batches_of(folder)["blurred"]
    assert last_result(detector, x)["status"] == "fault"
    explanation = (
        detector.explain() if isinstance(detector, ABNDriftOnline) else detector.explain(x)
    )
    assert explanation.status == "fault"


def checksums_in(folder):
    """Return the checksum of each saved state, but for the version of the release that wrote it."""
    states = {name: unpack(np.load(folder / name)) for name in ("x_ref.npy", "c_ref.npy")}
    states |= {path.name: checked.read(path, "stream") for path in folder.glob("state/*")}
    return {name: checksum({**state, "written_by": None}) for name, state in states.items()}


@pytest.mark.parametrize("name", ["built-in", "online", "online-camera"])
def test_what_is_saved_changes_only_with_the_format(name, tmp_path):
    """Until the present format has fixtures, a new save of the last format's stands in for them."""
    first = next(iter(released(f"format-{FORMAT}/{name}")), None)
    if first is None:
        first = tmp_path / "first"
        save_detector(load(*released(f"format-{FORMAT - 1}/{name}")), first)
    save_detector(load(first), tmp_path / "second")
    assert checksums_in(tmp_path / "second") == checksums_in(first)
