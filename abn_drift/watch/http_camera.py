"""Asking an HTTP address, and telling whether it answers with one picture or with video."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import requests
import urllib3
from requests.auth import AuthBase, HTTPBasicAuth, HTTPDigestAuth

from ..images.formats import is_image_content
from ..images.held import EncodedPicture
from ..images.video import is_video
from . import certificates
from .http_errors import http_reason, is_certificate_error
from .urls import split_login, user_and_password

_MOST_BYTES = 256 * 2**20  # An answer that goes on for longer is a stream, and no picture.
_CHUNK = 2**16
_FIRST_BYTES = 16  # They are enough to tell a file's format.


class Answer:
    """The body of an answer that is being received. FFmpeg can `read` it."""

    def __init__(self, response: requests.Response) -> None:
        self._response = response
        self._type = response.headers.get("Content-Type", "").lower()

    @property
    def is_multipart(self) -> bool:
        """Whether it is Motion JPEG, which goes on for as long as the connection does."""
        return self._type.startswith("multipart/")

    def read(self, size: int) -> bytes:
        """Return at most `size` bytes as soon as any have come, or none at the end."""
        return self._response.raw.read1(size, decode_content=True)

    def picture(self, timeout: float) -> EncodedPicture | None:
        """Return the body if it is one picture that ends within so many seconds, and else None."""
        if self._type.startswith("video/") or is_video(urlsplit(self._response.url).path):
            return None
        deadline = time.monotonic() + timeout
        data = bytearray(self._response.raw.read(_FIRST_BYTES, decode_content=True))
        if not is_image_content(bytes(data)):
            return None
        while chunk := self.read(_CHUNK):
            data += chunk
            if len(data) > _MOST_BYTES or time.monotonic() > deadline:
                return None
        suffix = ".png" if data.startswith(b"\x89PNG") else ".jpg"
        return EncodedPicture(f"snapshot{suffix}", bytes(data))


class HttpCamera:
    """Asks one address again and again. Its login is sent only when, and how, the camera asks for it.

    Parameters
    ----------
    url : str
        It may hold a password, and is never shown.
    timeout : float
        The seconds without a byte after which a request fails.
    authorities : str or None
        The file of the authorities that must have signed the camera's certificate. With None, any is taken.
    """

    def __init__(self, url: str, timeout: float, authorities: str | None) -> None:
        self._url, self._login = split_login(url)
        self._timeout = timeout
        self._verify = authorities or False
        self._session = requests.Session()

    @contextmanager
    def ask(self) -> Iterator[Answer]:
        """Give the answer to one request. Any failure is an `OSError` whose `strerror` holds no address."""
        try:
            response = self._get()
            if response.status_code == requests.codes.unauthorized and self._login:
                response.close()
                self._session.auth = self._auth_for(response.headers.get("WWW-Authenticate", ""))
                response = self._get()
            with response:
                if not response.ok:
                    raise OSError(0, f"It answers with the HTTP status {response.status_code}")
                yield Answer(response)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            reason = http_reason(error)
            if is_certificate_error(error):
                reason = f"{reason}. {certificates.ADVICE}"
            raise OSError(0, reason) from None

    def close(self) -> None:
        """Close the connection that is kept between requests."""
        self._session.close()

    def _get(self) -> requests.Response:
        return self._session.get(self._url, stream=True, timeout=self._timeout, verify=self._verify)

    def _auth_for(self, challenge: str) -> AuthBase:
        user, password = user_and_password(self._login)
        if "digest" in challenge.lower():
            return HTTPDigestAuth(user.decode(errors="replace"), password.decode(errors="replace"))
        return HTTPBasicAuth(user, password)
