"""Reading the config of `abn-drift watch`."""

import pytest
from support import ROOT
from support.commands import invoke

from abn_drift.cli.arguments import make_parser
from abn_drift.cli.config import read_plan
from abn_drift.cli.config_keys import FeedKeys, FileKeys
from abn_drift.watch.options import Span

GATE = '[feeds.gate]\nsource = "gate"\n'


@pytest.fixture
def site(tmp_path):
    """A folder, which is not the current one, that holds an empty folder `gate`."""
    (tmp_path / "gate").mkdir()
    return tmp_path


@pytest.fixture
def read(site):
    def read_text(text, *arguments, encoding="utf-8"):
        (site / "watch.toml").write_bytes(f'state = "state"\n{text}'.encode(encoding))
        command = ["watch", "--config", str(site / "watch.toml"), *arguments]
        return read_plan(make_parser().parse_args(command))

    return read_text


def test_each_option_of_watch_is_a_key():
    arguments = vars(make_parser().parse_args(["watch"])).keys()
    no_options = {"run", "default_of", "sources", "config", "test_alerts"}
    keys = {"output" if key == "model_output" else key for key in FileKeys.model_fields}
    assert arguments - no_options == keys - {"feeds", "ignore"}


def test_a_key_gives_what_its_option_gives(read, site):
    keys = {"learn": "30d", "fps": "2", "time-format": "%s", "timezone": "UTC", "keep": "9d"}
    keys |= {"min-duration": "5min", "sensitivity": "low", "metrics": "9000"}
    as_options = [word for key, value in keys.items() for word in (f"--{key}", value)]
    in_file = "".join(f'{key} = "{value}"\n' for key, value in keys.items())
    assert read(in_file + GATE) == read(GATE, *as_options) != read(GATE)


def test_a_feeds_key_replaces_that_at_the_top_for_it_alone(read):
    plan = read(
        f'learn = 100\nfps = 2\n{GATE}learn = "1h"\n[feeds."dock = 2"]\nsource = "rtsp://cam"'
    )
    gate, dock = plan.feeds
    assert (gate.options.learn, gate.options.fps) == (Span(seconds=3600), 2)
    assert (dock.address.name, dock.options.learn) == ("dock = 2", Span(images=100))


@pytest.mark.parametrize(
    "at_top, in_feed, arguments, expected",
    [
        ("", "", [], None),
        ("", "", ["--check-certificate"], True),
        ("check_certificate = true", "", ["--no-check-certificate"], False),
        ("check_certificate = true", "check_certificate = false", [], False),
    ],
)
def test_the_check_of_certificates_is_set_either_way(at_top, in_feed, arguments, expected, read):
    (gate,) = read(f"{at_top}\n{GATE}{in_feed}", *arguments).feeds
    assert gate.options.check_certificate is expected


def test_paths_are_relative_to_the_file(read, site):
    plan = read(f'html = "page.html"\n{GATE}detector = "saved"')
    (gate,) = plan.feeds
    assert (plan.options.state, plan.options.html) == (site / "state", site / "page.html")
    assert (gate.address.source, gate.options.detector) == (str(site / "gate"), site / "saved")


def test_a_feed_with_a_detector_inherits_nothing_of_learning(read):
    (gate,) = read(
        f'learn = "1h"\nmodel = "a/b"\nignore = [0, 0, 1, 0.1]\n{GATE}detector = "d"'
    ).feeds
    assert (gate.options.learn, gate.options.model, gate.options.ignore) == (None, {}, ())


@pytest.mark.parametrize(
    "source, secret, expected",
    [
        ("rtsp://admin:${SECRET}@cam/live", "p@s/s#", "rtsp://admin:p%40s%2Fs%23@cam/live"),
        ("http://cam/a.jpg?user=a&pwd=${SECRET}", "a&b", "http://cam/a.jpg?user=a&pwd=a%26b"),
        ("${SECRET}", "rtsp://admin:a%40b@cam/live", "rtsp://admin:a%40b@cam/live"),
        ("rtsp://${SECRET}/live", "cam:554", "rtsp://cam:554/live"),
    ],
)
def test_a_secret_comes_from_the_environment(source, secret, expected, read, monkeypatch):
    monkeypatch.setenv("SECRET", secret)
    assert read(f'[feeds.gate]\nsource = "{source}"').feeds[0].address.source == expected


def test_a_file_as_notepad_saves_it_is_read(read):
    assert read(GATE.replace("\n", "\r\n"), encoding="utf-8-sig") == read(GATE)
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        read(GATE, encoding="utf-16")


@pytest.mark.parametrize(
    "text, message",
    [
        (
            f"{GATE}sensitivty = 1",
            "feeds.gate.sensitivty: Expected a known key, such as sensitivity",
        ),
        (f"{GATE}sensitivity = 1", "feeds.gate.sensitivity: .*'low', 'normal' or 'high'"),
        (f"{GATE}metrics = 9000", "feeds.gate.metrics: .*top of the file"),
        (f"{GATE}fps = 0", "feeds.gate.fps: Expected a number above 0"),
        (f"{GATE}fps = true", "feeds.gate.fps: Expected a text or a number"),
        (f"{GATE}min_duration = 5", "feeds.gate.min_duration: Expected a duration"),
        (f"{GATE}timezone = 'Mars'", "feeds.gate.timezone: Expected a zone"),
        (f"{GATE}ignore = [[0, 0, 640, 40]]", "feeds.gate.ignore: .*fractions"),
        (f"{GATE}ignore = [[0, 0, 1, 1]]", "feeds.gate.ignore: .*at most 90%"),
        (f"{GATE}notify = 'nowhere://hunter2'", "feeds.gate: Expected an Apprise URL as notify"),
        (f"{GATE}notify = 'json://${{UNSET}}'", "feeds.gate.notify: .*variable UNSET"),
        (f"{GATE}classes = ['a']", "feeds.gate: Expected a model"),
        (f"{GATE}detector = 'd'\nlearn = '1d'", "feeds.gate: detector brings its own"),
        ("[feeds.gate]\nfps = 1", "feeds.gate.source: Expected this key"),
        ("[feeds.gate]\nsource = 'admin:hunter2@cam'", "feeds.gate.source: .*no scheme"),
        ("[feeds.gate]\nsource = ['rtsp://a:hunter2@cam']", "feeds.gate.source: .*string"),
        ("[feeds.gate]\nsource = rtsp://a:hunter2@cam", "line 3"),
        (f"once = 'no'\n{GATE}", "once: .*boolean"),
    ],
)
def test_an_error_names_its_key_and_no_secret(text, message, read):
    with pytest.raises(ValueError, match=message) as error:
        read(text)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    "text, arguments, message",
    [
        ("state = 'state'", [], "Expected a feed"),
        (GATE, [], "Expected state"),
        (f"state = 'state'\n{GATE}", ["gate"], "either sources or --config"),
        ("state = 'state'\n[feeds.gate]\nsource = 'gaet'", [], "gaet"),
    ],
)
def test_watch_writes_nothing_for_a_config_that_it_cannot_follow(text, arguments, message, site):
    (site / "watch.toml").write_text(text)
    done = invoke("watch", *arguments, "--config", site / "watch.toml", "--once", status=2)
    assert message in done.stderr
    assert not (site / "state").exists()


def test_the_documented_config_is_read_and_names_every_key(read, site, monkeypatch):
    page = (ROOT / "docs" / "config.md").read_text()
    for name in "GATE_PASSWORD", "MAIL_PASSWORD":
        monkeypatch.setenv(name, "hunter2")
    example = page.split("```toml\n")[1].split("```")[0]
    assert len(read(example.partition("\n")[2]).feeds) == 3
    assert not [key for key in {*FileKeys.model_fields, *FeedKeys.model_fields} if key not in page]
