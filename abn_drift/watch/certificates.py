"""Whether a camera's TLS certificate is checked, and against which authorities.

Without the check, a password or token in the camera's URL goes to whoever answers. But a camera on a private
network signs its own certificate, which no check would accept. So by default the certificate is checked
wherever a public authority could have signed one.
"""

from __future__ import annotations

import os

import certifi

from .urls import host_of

# No public authority signs for a name in these domains. They are reserved, or in wide private use.
_PRIVATE_DOMAINS = (
    ".corp",
    ".home",
    ".home.arpa",
    ".internal",
    ".intranet",
    ".lan",
    ".local",
    ".localdomain",
    ".localhost",
    ".private",
    ".test",
)
_TLS_SCHEMES = ("https://", "rtsps://", "rtmps://", "tls://")
ADVICE = (
    "If the camera signs its own certificate, or your organisation does, add that to a file of trusted "
    "certificates, and name the file in the variable REQUESTS_CA_BUNDLE. To go without the check on a "
    "network that you trust, pass --no-check-certificate, or set check_certificate = false for the feed"
)
# No option of ours reaches the segments of an HLS stream. PyAV 19 checks them against this file alone.
HLS_ADVICE = (
    "The certificate of its HLS segments may have been refused. FFmpeg trusts only the authorities in "
    "/etc/pki/tls/cert.pem for those, whatever the options say. On Debian or Ubuntu, link that path to "
    "/etc/ssl/certs/ca-certificates.crt"
)


def is_public_name(host: str) -> bool:
    """Return whether a host has a public DNS name, and so neither an IP address nor a private name."""
    name = host.lower().removesuffix(".")
    is_ip_address = name.startswith("[") or name.rpartition(".")[2].isdecimal()
    return "." in name and not is_ip_address and not name.endswith(_PRIVATE_DOMAINS)


def uses_tls(url: str) -> bool:
    """Return whether a URL's own connection is encrypted, whatever it may redirect to."""
    return url.lower().startswith(_TLS_SCHEMES)


def authorities_for(url: str, check_certificate: bool | None) -> str | None:
    """Return the file of the authorities that must have signed a URL's certificate, or None for no check.

    `check_certificate` is the feed's option. If it is None, the host's name decides.

    The file is the one that `requests` would choose. FFmpeg is given it too, since PyAV's build looks for
    the system's authorities at a path that only some Linux distributions have.
    """
    if check_certificate is None:
        check_certificate = is_public_name(host_of(url))
    if not check_certificate:
        return None
    chosen = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    return chosen or certifi.where()


def ffmpeg_options(authorities: str | None) -> dict[str, str]:
    """Return the options with which FFmpeg checks certificates against a file of authorities, or does not.

    Both cases are stated, since FFmpeg's default differs between its versions. FFmpeg applies the options to
    a URL and its redirects. It does not pass them on to the further requests of an HLS stream.
    """
    if authorities is None:
        return {"tls_verify": "0"}
    return {"tls_verify": "1", "ca_file": authorities}
