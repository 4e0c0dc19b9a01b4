"""Posting announcements as JSON."""

from __future__ import annotations

from http import HTTPStatus
from urllib.parse import urlsplit

import requests

from . import messages
from .http_errors import http_reason
from .messages import Failure, Message
from .urls import short_hash, split_login, user_and_password

_CONNECT_TIMEOUT = 10.0  # Seconds.
_HASH_LENGTH = 8  # Hexadecimal digits in a webhook's name.


class Webhook:
    """The target of one `--webhook` URL. Its name outlasts a new password or query."""

    takes_joint_messages = False

    def __init__(self, url: str) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError(
                "Expected --webhook to start with http:// or https://. Other URLs go to --notify."
            )
        self.given_url = url
        self._url, login = split_login(url)
        user, password = user_and_password(login)
        self._auth = requests.auth.HTTPBasicAuth(user, password) if login else None
        place = "".join(urlsplit(self._url)[1:3])
        self.name = f"webhook {short_hash(ascii(place), _HASH_LENGTH)}"

    def send(self, message: Message) -> Failure | None:
        """Post the message's event, title and text, beside the fields of its incident."""
        body = {"event": message.event, "title": message.title, "text": message.text}
        try:
            response = requests.post(
                self._url,
                json={**body, **(message.incident or {})},
                auth=self._auth,
                timeout=(_CONNECT_TIMEOUT, messages.ANSWER_TIMEOUT),
                allow_redirects=False,  # Most redirects turn a POST into a GET, which would pass for success.
            )
        except requests.ReadTimeout:
            return Failure.unanswered(messages.ANSWER_TIMEOUT)
        except requests.RequestException as error:
            return Failure(f"{http_reason(error)}.")
        if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
            return Failure(f"It answers with the HTTP status {response.status_code}.")
        return None
