"""A camera's lost view and its incidents, against one real MLServer."""

import json

import numpy as np
import pytest
from support.feeds import days
from support.mishaps import elsewhere
from support.serving import ALLOWED, describe, needs_mlserver, serving

from abn_drift import ABNDriftOnline, cli, save_detector
from abn_drift.store.history import History

pytestmark = needs_mlserver

HEALTHY, TO_LOSE, REPAIRED = np.split(days(18, seed=1), 3)
LOST = elsewhere(TO_LOSE)
KINDS = ("batch", "online")
SETTINGS = {"incidents": True, "batch_size": 24, **ALLOWED}

either_model = pytest.mark.parametrize("model", KINDS)


@pytest.fixture(scope="module")
def server(camera, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, detector in zip(KINDS, (camera, ABNDriftOnline.from_detector(camera, 1e4))):
        save_detector(detector, folder / name / "detector")
        describe(folder, name, batch_size=24)
    with serving(folder) as server:
        yield server


def lose_the_view(server, name):
    assert server.infer(name, HEALTHY)["incident"] == [""]
    return server.infer(name, LOST[:36])


def history_folder(server, name):
    (folder,) = (server.folder / name / "state").glob("**/history-*")
    return folder


def listed(server, name, capsys):
    """Return the incidents that `abn-drift history --json` prints."""
    cli.main(["history", str(history_folder(server, name)), "--json"])
    return json.loads(capsys.readouterr().out)


@either_model
def test_by_default_a_lost_view_is_the_cause_wrong_view_and_no_incident(server, model):
    found = server.infer(model, LOST[:48])
    assert found["cause_kind"][-1] == "wrong view"
    assert not {"feed_status", "incident"} & found.keys()
    assert not list((server.folder / model).glob("**/history-*"))


@either_model
def test_an_incident_opens_outlasts_a_reset_and_a_reload_and_ends_on_repair(server, model, capsys):
    with server.fresh(f"repaired-{model}", model, **SETTINGS) as name:
        found = lose_the_view(server, name)
        assert found["feed_status"] == ["fault"]
        assert found["incident"][0].startswith("wrong view")
        assert server.metric("abn_drift_open_incidents", name) == 1
        (incident,) = listed(server, name, capsys)
        assert [incident["cause"]] == found["incident"]
        assert incident["end"] is None
        server.wait_for_log(f"opened incident {incident['id']}: wrong view")

        assert server.infer(name, None, "reset")["incident"] == found["incident"]
        assert server.reload(name).ok
        assert server.infer(name, LOST[36:])["incident"] == found["incident"]

        assert server.infer(name, REPAIRED)["incident"] == [""]
        assert server.metric("abn_drift_open_incidents", name) == 0
        (incident,) = listed(server, name, capsys)
        assert incident["end"] is not None
        assert not incident["accepted"]
        server.wait_for_log(f"ended incident {incident['id']}: the feed is back")
        with History(history_folder(server, name)) as history:
            assert not history.outbox.targets()  # Announcements are made only for those.


@either_model
def test_an_accept_ends_the_incident_for_good(server, model, capsys):
    with server.fresh(f"accepted-{model}", model, **SETTINGS) as name:
        lose_the_view(server, name)
        assert server.infer(name, LOST, "accept")["incident"] == [""]
        assert server.metric("abn_drift_open_incidents", name) == 0
        assert server.reload(name).ok
        assert server.infer(name, elsewhere(REPAIRED))["feed_status"] == ["normal"]
        (incident,) = listed(server, name, capsys)
        assert incident["accepted"]
        server.wait_for_log(f"ended incident {incident['id']} as accepted")


def test_a_state_folder_that_cannot_be_written_is_refused(server, camera, tmp_path):
    save_detector(camera, tmp_path)
    (tmp_path / "state").touch()  # Unlike a folder's permissions, a file stops root too.
    describe(server.folder, "unwritable", str(tmp_path))
    assert not server.reload("unwritable").ok
    server.wait_for_log("Expected a state folder of its own that model 'unwritable' can write")
    describe(server.folder, "unwritable", str(tmp_path), state_dir=str(tmp_path / "elsewhere"))
    assert server.reload("unwritable").ok


@pytest.mark.slow
def test_an_incident_survives_a_kill(server, capsys):
    causes = {}
    for model in KINDS:
        name = f"killed-{model}"
        state = str(server.folder / name / "state")
        describe(server.folder, name, f"../{model}/detector", state_dir=state, **SETTINGS)
        assert server.reload(name).ok
        causes[name] = lose_the_view(server, name)["incident"]
    server.kill()
    server.start()
    for name, cause in causes.items():
        assert server.metric("abn_drift_open_incidents", name) == 1
        assert server.infer(name, LOST[36:])["incident"] == cause
        assert server.infer(name, REPAIRED)["incident"] == [""]
        assert len(listed(server, name, capsys)) == 1


def test_a_request_that_cannot_be_kept_is_refused_and_does_not_count(server, camera, tmp_path):
    save_detector(camera, tmp_path / "detector")
    state = tmp_path / "state"
    describe(server.folder, "keeper", str(tmp_path / "detector"), state_dir=str(state))
    assert server.reload("keeper").ok
    away = state.rename(tmp_path / "away")
    state.touch()
    assert server.post("keeper", days(1, 1)).status_code == 503
    state.unlink()
    away.rename(state)
    assert server.infer("keeper", days(1, 1))["images_seen"] == [12]
