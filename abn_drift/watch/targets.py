"""The targets of a run's announcements, and which of them belong to which feed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from .messages import Failure, Message, Target
from .options import Options, Plan
from .urls import short_hash
from .webhooks import Webhook

_TAG_LENGTH = 6  # Hexadecimal digits. They are so few that they tell little of a secret in the URL.


@dataclass(frozen=True)
class Targets:
    """Holds `all` the targets of a run. Feeds that list the same URL share its targets."""

    all: Sequence[Target]

    @classmethod
    def of(cls, plan: Plan) -> Targets:
        """Check all the URLs of a plan. Nothing is sent."""
        options = [plan.options, *(feed.options for feed in plan.feeds)]
        notify = dict.fromkeys(url for each in options for url in each.notify)
        webhooks = dict.fromkeys(url for each in options for url in each.webhooks)
        return cls(targets_of(list(notify), list(webhooks)))

    def names_for(self, options: Options) -> list[str]:
        """Return the names of the targets of a feed that has these options."""
        urls = (*options.notify, *options.webhooks)
        return [target.name for target in self.all if target.given_url in urls]

    def send_tests(self) -> dict[str, Failure | None]:
        """Send each target one message, and return what came of it by the target's name."""
        text = "This is how a camera's incidents will reach you. Nothing is wrong."
        message = Message("watch: a test", text, "success", "test")
        return {target.name: send(target, message) for target in self.all}


def targets_of(notify: Sequence[str], webhooks: Sequence[str] = ()) -> list[Target]:
    """Check the URLs of `--notify` and `--webhook`, and return their targets."""
    targets: list[Target] = []
    if notify:
        from .recipients import recipients_of  # Apprise is slow to import.

        targets += recipients_of(notify)
    targets += map(Webhook, webhooks)
    # Announcements wait under a target's name, so that must not depend on the order of the URLs.
    counts = Counter(target.name for target in targets)
    seen: Counter[str] = Counter()
    for target in targets:
        if counts[target.name] > 1:
            seen[target.given_url] += 1
            origin = ascii([target.given_url, seen[target.given_url]])
            target.name += f" ({short_hash(origin, _TAG_LENGTH)})"
    return targets


def send(target: Target, message: Message) -> Failure | None:
    """Send a message, and return None if it was taken. It raises nothing."""
    try:
        return target.send(message)
    except Exception as error:  # Its message may hold a password.
        return Failure(f"Sending it raised {type(error).__name__}.")
