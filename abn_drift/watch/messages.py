"""A message, and the interface of the targets to which it is sent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

# Seconds for which a service may take to answer. With less, a slow one would get a message twice.
ANSWER_TIMEOUT = 60.0


class Message(NamedTuple):
    """One announcement.

    Attributes
    ----------
    title, text : str
    kind : "success", "warning" or "failure"
    event : str
        "opened", "reminder" or "ended" for an incident, and else "notice" or "test".
    incident : dict, optional
        As `abn-drift history --json` lists it.
    attachments : sequence of str
        The paths of pictures.
    """

    title: str
    text: str
    kind: str
    event: str
    incident: dict[str, Any] | None = None
    attachments: Sequence[str] = ()


class Failure(NamedTuple):
    """Why a message was not taken. If the target gave no answer at all, it `may_have_arrived`."""

    reason: str
    may_have_arrived: bool = False

    @classmethod
    def unanswered(cls, seconds: float) -> Failure:
        """Return the failure of a message that went out, and got no answer in so many seconds."""
        return cls(f"It gave no answer in {seconds:.0f} s.", may_have_arrived=True)


class Target(Protocol):
    """A person or a program to which announcements are sent.

    Attributes
    ----------
    name : str
        What the history and the log call it. It holds no password.
    given_url : str
        Its URL as the user wrote it, which is never stored or shown.
    takes_joint_messages : bool
        Whether feeds that fall silent together share one message, as suits a person. A program gets a
        message for each incident.
    """

    name: str
    given_url: str
    takes_joint_messages: bool

    def send(self, message: Message) -> Failure | None:
        """Send a message, and return None if it was taken."""
