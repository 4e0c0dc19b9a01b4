"""Naming feeds after their sources."""

import pytest

from abn_drift.watch import addresses


@pytest.mark.parametrize(
    "url, name",
    [
        ("rtsp://admin:p@ss/w#rd@cam:554/live", "cam:554/live"),
        ("http://cam/video.cgi?user=a&password=x&y&channel=2", "cam/video.cgi?channel=2"),
        ("rtsp://cam/user=admin_password=x_1_channel=1_stream=0.sdp", "cam?channel=1&stream=0"),
        ("srt://cam:9000?passphrase=x", "cam:9000"),
        ("http://cam/video?loginpas=hun@ter2&p=12", "cam/video"),
        ("rtsp://admin:abc=@[::1]:554/Streaming/Channels/101", "[::1]:554/Streaming/Channels/101"),
        ("rtsps://cam:7441/5nPr7RCmueGTKMP7?enableSrtp", "cam:7441/***"),
        ("rtmp://host/live/hunter2", "host/live/***"),
        ("http://cam/axis-cgi/mjpg/video.cgi", "cam/axis-cgi/mjpg/video.cgi"),
        ("gate=rtsp://a:b@cam/?x=1", "gate"),
    ],
)
def test_a_feeds_name_holds_no_password(url, name, tmp_path):
    assert addresses.parse([url], tmp_path)[0].name == name


def test_a_folder_with_an_equals_sign_in_its_name_is_a_folder(tmp_path):
    folder = tmp_path / "site=north"
    folder.mkdir()
    assert addresses.parse([str(folder)], tmp_path / "state") == [("site=north", str(folder))]
