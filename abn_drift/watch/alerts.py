"""Announcing incidents to all who are to hear of them."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from ..store.history import PRINTED, History
from .courier import Courier
from .messages import Message
from .options import Options
from .targets import Targets


class _Printer:
    """The target that prints each announcement."""

    name = PRINTED
    given_url = ""
    takes_joint_messages = False

    def __init__(self, out: TextIO) -> None:
        self._out = out

    def send(self, message: Message) -> None:
        with suppress(OSError):  # Nobody may be reading.
            print(f"{message.title}. {message.text}", file=self._out, flush=True)


class Announcer:
    """Prints each announcement to `out`, and has a `Courier` take it to each of its feed's targets.

    `folder` is the state folder. Until `set_targets` is called, the `targets` get only notices.
    """

    def __init__(self, folder: Path, targets: Targets, out: TextIO) -> None:
        self._folder = folder
        self._printer = _Printer(out)
        self._couriers = {
            each.name: Courier(folder, each) for each in (self._printer, *targets.all)
        }

    def set_targets(self, history: History, targets: Targets, feeds: Mapping[int, Options]) -> None:
        """Record the targets of the feeds, which are given by their ids, and start sending to them."""
        present = {target.name: target for target in (self._printer, *targets.all)}
        by_feed = {feed: [PRINTED, *targets.names_for(options)] for feed, options in feeds.items()}
        with history.transaction():
            history.outbox.set_targets(list(present), by_feed)
        for name in present.keys() - self._couriers.keys():
            self._couriers[name] = Courier(self._folder, present[name])
        illustrated = {feed for feed, options in feeds.items() if options.notify_pictures}
        for name, courier in self._couriers.items():
            # A courier whose target has gone may be in the middle of a message, so it is only paused.
            courier.is_paused = name not in present
            courier.target = present.get(name, courier.target)
            courier.illustrated_feeds = illustrated
            courier.start()

    def send_notice(self, title: str, body: str, is_good_news: bool) -> None:
        """Announce something that the history cannot hold, since it cannot be written."""
        notice = Message(title, body, "success" if is_good_news else "failure", "notice")
        for courier in self._couriers.values():
            if not courier.is_paused:
                courier.add_notice(notice)

    def stop(self, is_urgent: bool = False) -> bool:
        """Stop after a few last tries, or one if it `is_urgent`, and return whether all was taken.

        What is left waits for the next run.
        """
        for courier in self._couriers.values():
            courier.ask_to_stop(is_urgent)
        for courier in self._couriers.values():
            courier.join()
        return not any(courier.has_failed for courier in self._couriers.values())
