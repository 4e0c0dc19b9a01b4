"""The history's queries, its versions, and the rule that all SQL lies in it."""

import ast
import json
import re
from dataclasses import replace

import pytest
from support import FIXTURES, ROOT
from support.histories import BLUR, add_incident, copy_of_version_1, sql

import abn_drift
from abn_drift.store.history import ENDED, FILE, OPENED, PRINTED, VERSION, History, version_1
from abn_drift.watch import summary

PACKAGE = ROOT / "abn_drift" / "store" / "history"
SQL = re.compile(
    r"\b(SELECT .*FROM|(INSERT|REPLACE) .*INTO|UPDATE .*SET|DELETE FROM|(CREATE|ALTER|DROP) TABLE|PRAGMA"
    r"|WHERE|ORDER BY)\b"
)


@pytest.fixture
def history(tmp_path):
    with History(tmp_path, create=True) as history:
        history.outbox.set_targets([PRINTED])
        yield history


@pytest.fixture
def gate(history):
    return history.feeds.get_or_add("gate")


@pytest.fixture
def old(tmp_path):
    return copy_of_version_1(tmp_path)


def waiting(history, target=PRINTED):
    return [(each.incident, each.event) for each in history.outbox.waiting_for(target)]


def uses_the_database(path):
    """Return whether a module holds SQL, or imports SQLite or the history's own connection."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Constant) and SQL.search(str(node.value)):
            return True
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        if is_import and re.search(r"sqlite3|history(\.| import .*)database", ast.unparse(node)):
            return True
    return False


def test_no_sql_stands_outside_the_history():
    modules = [*ROOT.glob("abn_drift/**/*.py"), *ROOT.glob("examples/**/*.py")]
    assert {path.parent for path in modules if uses_the_database(path)} == {PACKAGE}


def test_the_history_offers_no_way_to_run_sql(history):
    parts = [history, *(part for name, part in vars(history).items() if not name.startswith("_"))]
    names = {name for part in parts for name in dir(part)}
    assert not names & {"run", "rows", "value", "execute", "cursor"}


def test_a_feed_comes_back_as_it_was_saved(history, gate):
    changed = replace(gate, images=7, last_time=1.5, note="A note.", is_watched=False)
    history.feeds.save(changed)
    assert history.feeds.get_or_add("gate") == changed


def test_an_error_undoes_a_whole_transaction(history, gate):
    with pytest.raises(ZeroDivisionError), history.transaction():
        add_incident(history, gate, start=10)
        raise ZeroDivisionError
    assert history.incidents.all() == []
    assert waiting(history) == []


def test_a_snapshot_does_not_see_later_writes(history, gate, tmp_path):
    with History(tmp_path) as reader, reader.snapshot():
        add_incident(history, gate, start=10)
        assert reader.incidents.all() == []


def test_an_incident_is_announced_when_it_opens_and_ends(history, gate):
    incident = add_incident(history, gate, start=10, end=20)
    assert waiting(history) == [(incident, OPENED), (incident, ENDED)]


def test_an_open_incident_only_takes_a_new_description(history, gate):
    first = add_incident(history, gate, start=10)
    add_incident(history, gate, start=15, description=replace(BLUR, cause_kind="noise"))
    (incident,) = history.incidents.all()
    assert (incident.id, incident.start, incident.cause_kind) == (first, 10, "noise")
    assert waiting(history) == [(first, OPENED)]


def test_an_incident_never_ends_before_its_start(history, gate):
    incident = add_incident(history, gate, start=10, end=5)
    assert history.incidents.get(incident).end == 10


def test_an_old_incident_stays_until_the_present_targets_have_heard_of_it(history, gate):
    add_incident(history, gate, start=10, end=20)
    history.incidents.forget(gate.id, ended_before=30)
    assert len(history.incidents.all()) == 1
    history.outbox.set_targets([])
    history.incidents.forget(gate.id, ended_before=30)
    assert history.incidents.all() == []
    assert waiting(history) == []


def test_a_new_history_records_its_version_and_ours(history):
    assert (history.version, history.written_by) == (VERSION, abn_drift.__version__)


def test_a_later_version_is_refused(history, tmp_path):
    sql(tmp_path, f"PRAGMA user_version = {VERSION + 1}")
    with pytest.raises(ValueError, match="Upgrade abn-drift"):
        History(tmp_path)


def test_a_file_that_is_no_database_is_refused(tmp_path):
    (tmp_path / FILE).write_text("Some text that is long enough to be taken for a header.")
    with pytest.raises(ValueError, match="Restore the whole folder"):
        History(tmp_path)


def tables_of(state):
    return [name for (name,) in sql(state, "SELECT name FROM sqlite_master WHERE type = 'table'")]


def layout_of(state):
    """Return the columns of each table and each named index."""
    indices = sql(state, "SELECT name FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL")
    return {
        **{name: sql(state, f"PRAGMA table_info({name})") for name in tables_of(state)},
        **{name: sql(state, f"PRAGMA index_info({name})") for (name,) in indices},
    }


def rows_of(state):
    """Return the rows of each table that both versions have, but for the settings."""
    others = ("settings", "frames", "buffered_frames", "readings", "stretches")
    names = [name for name in tables_of(state) if name not in others]
    return [sql(state, f"SELECT rowid, * FROM {name}") for name in names]


def test_version_1_is_read_without_a_change_to_its_file(old):
    before = (old / FILE).read_bytes()
    recorded = json.loads((FIXTURES / "history-1" / "results.json").read_text())["before"]
    with History(old) as history:
        assert summary.as_json(history) == recorded
        assert "gate: fault; 288 images" in summary.as_text(history)
    assert (old / FILE).read_bytes() == before


def test_a_reader_of_version_1_is_not_disturbed_by_its_migration(old):
    with History(old) as reader, History(old) as writer:
        with reader.snapshot():
            writer.upgrade()
            during = summary.as_text(reader)
        assert summary.as_text(reader) == during


def test_a_migration_gives_the_tables_of_a_new_history(old, history, tmp_path):
    with History(old) as migrated:
        migrated.upgrade()
        assert (migrated.version, migrated.written_by) == (VERSION, abn_drift.__version__)
    assert layout_of(old) == layout_of(tmp_path)


def test_a_migration_keeps_every_row_and_the_waiting_announcements(old):
    sql(old, "INSERT INTO announcements VALUES ('0037422877', 'opened', 'stdout', 3, 0)")
    before = rows_of(old)
    with History(old) as history:
        history.upgrade()
        assert history.outbox.count_waiting() == 1
    for rows, earlier_rows in zip(rows_of(old), before, strict=True):
        for row, earlier in zip(rows, earlier_rows, strict=True):
            assert row[: len(earlier)] == earlier  # Version 2 adds columns.


def test_a_migration_that_fails_changes_nothing(old, monkeypatch):
    before = layout_of(old)
    migrate = version_1.migrate

    def migrate_and_fail(database):
        migrate(database)
        raise OSError

    monkeypatch.setattr(version_1, "migrate", migrate_and_fail)
    with History(old) as history:
        with pytest.raises(OSError):
            history.upgrade()
        assert history.version == 1
    assert layout_of(old) == before
