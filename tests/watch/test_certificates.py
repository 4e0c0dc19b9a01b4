"""Checking cameras' TLS certificates. All servers are the tests' own, on the loopback address."""

import shutil
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import pytest
from support.feeds import days
from support.filming import as_jpeg, wait_for, write_video

from abn_drift.watch.certificates import authorities_for
from abn_drift.watch.options import Options
from abn_drift.watch.streams import StreamReader

X = days(1, 1)


@pytest.mark.parametrize(
    "host",
    [
        "example.org",
        "CAM.Example.org.",
        "local.example.org",
        "example.milan",
        "1.2.3.4.example.org",
    ],
)
def test_by_default_a_public_name_is_checked(host):
    assert authorities_for(f"https://admin:secret@{host}:8443/now.jpg", None) is not None


@pytest.mark.parametrize(
    "host",
    [
        *("192.168.1.20", "203.0.113.7", "[fd00::1]", "[::ffff:10.0.0.1]", "camera", "camera."),
        *("cam.local", "CAM.LAN.", "cam.home.arpa", "gate.site.internal"),
    ],
)
def test_by_default_an_address_or_a_private_name_is_not_checked(host):
    assert authorities_for(f"rtsps://me.example.org:secret@{host}:322/live.org", None) is None


def test_the_option_overrides_the_default_either_way():
    assert authorities_for("https://example.org/", False) is None
    assert authorities_for("https://192.168.1.20/", True) is not None


@pytest.fixture
def certificate(tmp_path):
    """A function that makes a self-signed certificate for a host, and returns its file and its key's."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")

    def make(host="IP:127.0.0.1"):
        file, key = tmp_path / "camera.pem", tmp_path / "camera.key"
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=camera"
        )
        options = "-addext", f"subjectAltName={host}", "-out", file, "-keyout", key
        subprocess.run([*command.split(), *options], check=True, capture_output=True)
        return file, key

    return make


@contextmanager
def tls_camera(file, key, content=b""):
    """Serve `content` over TLS. Give the "host:port", and the first line of each request that arrives."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def parse_request(self):
            requests.append(self.raw_requestline)
            return super().parse_request()

        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content)

        def handle(self):
            with suppress(OSError):  # A client hangs up when it refuses the certificate.
                super().handle()

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


@pytest.fixture
def reading(gate):
    """A function that gives a reader of a URL, until the block ends."""
    return lambda url, check: closing(
        StreamReader(url, gate, Options(None, keep=0, fps=10, check_certificate=check))
    )


@pytest.mark.parametrize("scheme", ["https", "rtsps"])
@pytest.mark.parametrize("flaw", ["unknown signer", "other host"])
def test_a_camera_whose_certificate_is_refused_is_sent_nothing(
    scheme, flaw, certificate, reading, monkeypatch
):
    if flaw == "unknown signer":
        file, key = certificate()
    else:
        file, key = certificate("DNS:other.test")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(file))
    with (
        tls_camera(file, key) as (address, requests),
        reading(f"{scheme}://admin:hunter2@{address}/now?token=hunter2", True) as reader,
    ):
        problem = wait_for(lambda: reader.problem, seconds=30)
    assert requests == []
    assert "--no-check-certificate" in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize("source", ["snapshot", "video", "rtsps"])
@pytest.mark.parametrize("is_checked", [True, False])
def test_a_camera_is_reached_if_its_certificate_is_trusted_or_not_checked(
    source, is_checked, certificate, reading, tmp_path, monkeypatch
):
    file, key = certificate()
    if is_checked:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(file))
    # `requests` reads a snapshot, and FFmpeg the other two.
    content = (
        write_video(tmp_path / "a.mkv", X).read_bytes() if source == "video" else as_jpeg(X[0])
    )
    scheme = "rtsps" if source == "rtsps" else "https"
    with (
        tls_camera(file, key, content) as (address, requests),
        reading(f"{scheme}://{address}/now", is_checked) as reader,
    ):
        if source == "rtsps":  # The server speaks no RTSP, but sees the first request.
            assert wait_for(lambda: requests, seconds=30)[0].startswith(b"OPTIONS")
        else:
            assert wait_for(lambda: reader.take(1), seconds=30)[0].picture is not None


def test_an_hls_stream_whose_segments_ffmpeg_refuses_gets_advice(certificate, reading):
    if int(av.__version__.split(".")[0]) < 19:
        pytest.skip("needs a PyAV that checks certificates by default")
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n0.ts\n#EXT-X-ENDLIST\n"
    with (
        tls_camera(*certificate(), playlist) as (address, requests),
        reading(f"https://{address}/live.m3u8", False) as reader,
    ):
        assert "/etc/pki/tls/cert.pem" in wait_for(lambda: reader.problem, seconds=30)
    assert all(b"live.m3u8" in line for line in requests)


def test_a_missing_file_of_authorities_is_named(certificate, reading, tmp_path, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "gone.pem"))
    with tls_camera(*certificate()) as (address, _), reading(f"https://{address}/", True) as reader:
        assert "gone.pem, is missing" in wait_for(lambda: reader.problem, seconds=30)


def test_watch_says_what_to_do_about_a_refused_certificate(certificate, watch_once, tmp_path):
    with tls_camera(*certificate(), as_jpeg(X[0])) as (address, _):
        source = f"gate=https://{address}/now.jpg"
        refused = watch_once(tmp_path / "state", source, "--check-certificate", status=2)
        taken = watch_once(tmp_path / "state", source, "--no-check-certificate", "--fps", 50)
    assert "Its certificate was refused (self" in refused.stderr
    assert "check_certificate = false" in refused.stderr
    assert "; 12 images" in taken.stdout
