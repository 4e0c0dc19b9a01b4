"""The recipients in the `--notify` URLs, and sending one message to one of them, with Apprise."""

from __future__ import annotations

import copy
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

import apprise

from ..text import printable
from . import messages
from .messages import Failure, Message
from .urls import ENCODE_PASSWORD, short_hash, without_urls

# The attributes in which Apprise's services list their recipients.
_RECIPIENT_LISTS = (
    "targets",
    "topics",
    "channels",
    "channel_ids",
    "rooms",
    "users",
    "dm_users",
    "members",
    "groups",
    "devices",
    "target_groups",
    "target_phones",
    "target_contacts",
    "subreddits",
)
# The attributes that list who gets a copy of each mail.
_COPY_LISTS = ("cc", "bcc")
# Characters. Shorter parts of a URL are not hidden, since they would match ordinary words too.
_SHORTEST_SECRET = 4
_HASH_LENGTH = 8  # Hexadecimal digits in a recipient's name.


class Recipient:
    """One address, channel or topic of a `--notify` URL.

    Attributes
    ----------
    name : str
        The service's scheme and a hash. A new password leaves it as it is.
    given_url : str
    """

    takes_joint_messages = True

    def __init__(self, name: str, service: Any, url: str) -> None:
        self.name = name
        self.given_url = url
        self._service = service
        words = re.split(r"[/:@?&=#,]", url.partition("://")[2])
        secrets = {form for word in words for form in (word, unquote(word)) if word != service.host}
        self._secrets = sorted(secrets, key=len, reverse=True)

    def send(self, message: Message) -> Failure | None:
        """Send a message, and return None if it was taken."""
        began = time.monotonic()
        result = apprise.Apprise(self._service).notify(
            message.text,
            message.title,
            apprise.NotifyType(message.kind),
            body_format=apprise.NotifyFormat.TEXT,
            attach=list(message.attachments) or None,
        )
        if result:
            return None
        timeout = self._service.socket_read_timeout
        if time.monotonic() - began >= timeout >= messages.ANSWER_TIMEOUT:
            return Failure.unanswered(timeout)
        said = [entry.message for entry in result.logs() if entry.level in ("WARNING", "ERROR")]
        return Failure(self._without_secrets(" ".join(said[:2])) or "It gave no reason.")

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return printable(without_urls(text))


def recipients_of(urls: Sequence[str]) -> list[Recipient]:
    """Open each Apprise URL, and return its recipients one by one, so that each can fail alone."""
    recipients = []
    for place, url in enumerate(urls, 1):
        services = apprise.Apprise()
        if not services.add(url) or _may_send_password_elsewhere(url, services):
            raise ValueError(
                f"Expected an Apprise URL as --notify number {place}, such as json://host/path. "
                f"{ENCODE_PASSWORD}"
            )
        for service in services:
            if "rto=" not in url:
                service.socket_read_timeout = messages.ANSWER_TIMEOUT
            recipients += [
                Recipient(_name_of(each), each, url) for each in _for_each_recipient(service)
            ]
    return recipients


def _may_send_password_elsewhere(url: str, services: apprise.Apprise) -> bool:
    """Return whether a password may go on past where Apprise ends it, as in "json://admin:12/ab@host".

    An at sign is harmless in an option's value, and where a service lists addresses or users in its path.
    """
    for one, service in zip(re.split(r"[,\s]+(?=\w+://)", url), services):
        after_scheme = one.partition("://")[2]
        authority = re.split(r"[/?#]", after_scheme)[0]
        later = re.sub(r"[?&][\w+:-]+=[^&]*", "", after_scheme[len(authority) :])
        parts_of_url = " ".join(service.template_tokens)
        if re.search("email|jid", parts_of_url):
            continue
        if "target" in parts_of_url:
            later = later.replace("/@", "/")
        if ":" in authority and "@" in later:
            return True
    return False


def _for_each_recipient(service: Any) -> Iterator[Any]:
    """Yield a copy of an Apprise service for each of its recipients. Only the first keeps any cc and bcc."""
    lists = {name: value for name, value in vars(service).items() if name in _RECIPIENT_LISTS}
    members = [
        (name, each) for name, value in lists.items() if isinstance(value, list) for each in value
    ]
    if len(members) < 2:
        yield service
        return
    for number, (list_name, member) in enumerate(members):
        single = copy.copy(service)
        for name in {name for name, _ in members}:
            setattr(single, name, [member] if name == list_name else [])
        if number > 0:
            for name in vars(service).keys() & _COPY_LISTS:
                setattr(single, name, set())
        yield single


def _name_of(service: Any) -> str:
    """Name a service by its URL, less its password and its options. The history holds these names."""
    masked_url = service.url(privacy=True).partition("?")[0]
    return f"{masked_url.partition(':')[0]} {short_hash(masked_url, _HASH_LENGTH)}"
