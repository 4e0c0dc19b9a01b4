"""What is announced, and the interface of those who are told."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

# Seconds for which a service may take to answer. One that was given up on too soon would be told again.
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
    """Someone who is told. The history holds its `name`, which holds no password, and never its `given_url`.

    A person `takes_joint_messages`: one message on all the feeds that have fallen silent together. A program gets
    one on each incident.
    """

    name: str
    given_url: str
    takes_joint_messages: bool

    def send(self, message: Message) -> Failure | None:
        """Send a message, and return None if it was taken."""
