"""Reading the sources on the command line, and naming feeds after them."""

from argparse import ArgumentTypeError
from urllib.parse import quote, unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abn_drift.cli import values
from abn_drift.cli.arguments import make_parser
from abn_drift.watch import addresses
from abn_drift.watch.urls import split_login

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)
# Each has a part that must never be shown, among marks that mean something in a URL.
MARKS = st.text("#/=?@:&;%[] \\7a", max_size=4)
passwords = st.tuples(MARKS, st.just("hunter"), MARKS, st.just("two"), MARKS).map("".join)


def names_of(*urls, known=()):
    parsed = [addresses.of_url(url) for url in urls]
    return [each.name for each in addresses.with_own_names(parsed, dict(known))]


@pytest.mark.parametrize(
    "url, name",
    [
        ("rtsp://admin:p@ss%2Fw%23rd@cam:554/live", "cam:554/live"),
        ("http://cam/video.cgi?user=a&password=x&y&channel=2", "cam/video.cgi?channel=2"),
        ("rtsp://cam/user=admin_password=x_1_channel=1_stream=0.sdp", "cam?channel=1&stream=0"),
        ("srt://cam:9000?passphrase=x", "cam:9000"),
        ("http://cam/video?loginpas=hun@ter2&p=12", "cam/video"),
        ("rtsp://admin:abc=@[::1]:554/Streaming/Channels/101", "[::1]:554/Streaming/Channels/101"),
        ("rtsps://cam:7441/5nPr7RCmueGTKMP7?enableSrtp", "cam:7441/***"),
        ("rtmp://host/live/hunter2", "host/live/***"),
        ("http://cam/axis-cgi/mjpg/video.cgi", "cam/axis-cgi/mjpg/video.cgi"),
        ("gate=rtsp://a:b@cam/?x=1", "gate"),
        ("gate=udp://@:5000", "gate"),
    ],
)
def test_a_feeds_name_holds_no_password(url, name, tmp_path):
    assert addresses.parse([url], tmp_path)[0].name == name


@pytest.mark.parametrize(
    "password", ["hun#ter", "12#hunter", "hun/ter", "12/hun=ter", "a@b/hunter"]
)
@pytest.mark.parametrize("name", ["", "gate="])
def test_a_password_that_would_go_elsewhere_is_refused(name, password, tmp_path):
    with pytest.raises(ValueError, match="%23 for #") as raised:
        addresses.parse([f"{name}rtsp://admin:{password}@cam/live"], tmp_path)
    assert "hun" not in str(raised.value)


@seeded
@given(passwords, st.sampled_from(["rtsp://", "gate=http://", ""]))
def test_a_raw_password_goes_to_its_host_alone_or_is_refused(tmp_path_factory, password, start):
    try:
        (address,) = addresses.parse(
            [f"{start}admin:{password}@cam/live"], tmp_path_factory.getbasetemp()
        )
    except (ValueError, FileNotFoundError) as error:
        assert "hunter" not in str(error) and "two" not in str(error)
    else:
        assert address.name in ("gate", "cam/live")
        url, login = split_login(address.source)
        assert (url.partition("://")[2], login) == ("cam/live", f"admin:{password}")


@seeded
@given(passwords)
def test_a_password_that_is_encoded_as_advised_is_taken(password):
    address = addresses.of_url(f"rtsp://admin:{quote(password, safe='')}@cam/live")
    assert address.name == "cam/live"
    assert unquote(split_login(address.source)[1]) == f"admin:{password}"


@pytest.mark.parametrize(
    "first, second",
    [
        ("rtsp://host/gate", "rtsp://host/dock"),
        ("rtsp://host/Streaming/Channels/1001", "rtsp://host/Streaming/Channels/1101"),
        ("http://host/snap?channel=1001", "http://host/snap?channel=1101"),
    ],
)
def test_two_cameras_of_one_host_are_two_feeds_in_any_order_and_in_separate_runs(first, second):
    names = names_of(first, second)
    assert len(set(names)) == 2
    known = {name: addresses.of_url(url).tag for name, url in zip(names, (first, second))}
    assert names_of(second, first, known=known) == names[::-1]
    assert names_of(second, known=list(known.items())[:1]) == names[1:]


def test_a_new_password_leaves_a_feed_its_name():
    old = addresses.of_url("http://a:old@host/gate?token=old")
    assert names_of("http://a:new@host/gate?token=new", known={old.name: old.tag}) == [old.name]


def test_a_feed_from_before_tags_keeps_its_name_but_is_not_given_to_one_of_two():
    assert names_of("rtsp://host/gate", known={"host/***": None}) == ["host/***"]
    with pytest.raises(ValueError, match="NAME=SOURCE"):
        names_of("rtsp://host/dock", "rtsp://host/gate", known={"host/***": None})


def test_a_folder_with_an_equals_sign_in_its_name_is_a_folder(tmp_path):
    folder = tmp_path / "site=north"
    folder.mkdir()
    (address,) = addresses.parse([str(folder)], tmp_path / "state")
    assert (address.name, address.source) == ("site=north", str(folder))


def test_a_missing_folder_is_a_feed_whatever_its_path_holds(tmp_path):
    parsed = addresses.parse(
        [str(tmp_path / "cam@home"), str(tmp_path)], tmp_path.with_name("state")
    )
    assert parsed[0].name == "cam@home"


def test_a_file_of_arguments_may_be_as_an_editor_saves_it(tmp_path):
    (tmp_path / "feeds").write_bytes(
        b"\xef\xbb\xbfgate=/data/a \r\n\r\n  #old=/data/b\r\n/data/c #2\r\n"
    )
    args = make_parser().parse_args(["watch", f"@{tmp_path / 'feeds'}", "--state", "state"])
    assert args.sources == ["gate=/data/a", "/data/c #2"]


@seeded
@given(st.integers(1, 9999), st.sampled_from([("s", 1), ("min", 60), ("h", 3600), ("d", 86400)]))
def test_a_duration_counts_its_units(number, unit):
    assert values.duration(f"{number}{unit[0]}") == number * unit[1]


@seeded
@given(st.text("0123456789.-+ esmindhwWMy:²", max_size=12))
def test_any_text_is_a_positive_duration_or_is_refused(text):
    try:
        assert 0 < values.duration(text) < float("inf")
    except ArgumentTypeError as error:
        assert "such as 90s" in str(error)
