"""The subcommands that read or change a state folder, whether or not `watch` runs on it."""

from __future__ import annotations

import argparse
import json
import os
import sys
from typing import Any

from ..text import printable
from .output import ERROR, Outcome, naming_history_errors, needing_extra


@naming_history_errors()
def history(args: argparse.Namespace) -> Outcome:
    """List a state folder's feeds and incidents, and write their page. The folder is left as it is."""
    from ..store.history import History
    from ..watch import summary

    with History(args.state) as stored, stored.snapshot():
        if args.html:
            from ..watch.pages import single_file

            single_file.write(stored, args.html, images=not args.no_images)
        if args.json:
            return Outcome(json.dumps(summary.as_json(stored)))
        if args.readings:
            return Outcome(summary.readings_as_csv(stored))
        return Outcome(summary.as_text(stored))


@naming_history_errors()
def list_feeds(args: argparse.Namespace) -> Outcome:
    """List the feeds, the worst first."""
    from ..store.history import History
    from ..watch import summary

    with History(args.state) as stored:
        return Outcome(summary.feeds_as_text(stored))


def accept(args: argparse.Namespace) -> Outcome:
    """Make a feed's present view normal, or take the last such view back."""
    return _ask(args, "undo" if args.undo else "accept")


@naming_history_errors()
def acknowledge(args: argparse.Namespace) -> Outcome:
    """Stop the reminders of all of a feed's open incidents, or of the one with this id."""
    from ..store.history import History

    with History(args.state) as stored, stored.snapshot():
        owners = {each.id: each.feed_name for each in stored.incidents.all()}
    incident = args.feed if args.feed in owners else None
    args.feed = owners.get(args.feed, args.feed)
    return _ask(args, "acknowledge", incident=incident)


def remove(args: argparse.Namespace) -> Outcome:
    """Forget a feed."""
    question = "Remove {}, with all that it has learnt, its incidents and its pictures?"
    return _ask(args, "remove", question)


def rename(args: argparse.Namespace) -> Outcome:
    """Give a feed another name."""
    return _ask(args, "rename", to=args.new_name)


def relearn(args: argparse.Namespace) -> Outcome:
    """Learn a feed again."""
    question = "Drop what {} has learnt and accepted, close its open faults, and learn it again?"
    return _ask(args, "relearn", question, since=args.since, until=args.until)


@naming_history_errors()
def backup(args: argparse.Namespace) -> Outcome:
    """Copy a state folder."""
    from ..watch.backup import back_up

    back_up(args.state, args.target)
    return Outcome(
        printable(f"{args.target} holds a copy. To restore it, use it as the state folder.")
    )


@naming_history_errors()
def ui(args: argparse.Namespace) -> Outcome:
    """Serve the live page until SIGINT or SIGTERM comes."""
    with needing_extra("ui"):
        from ..ui.server import serve

    token = os.environ.get("ABN_DRIFT_TOKEN")
    serve(args.state, args.host, args.port, token, args.allow_host, sys.stdout)
    return Outcome("The page is no longer served.")


@naming_history_errors()
def _ask(
    args: argparse.Namespace, action: str, question: str | None = None, **arguments: Any
) -> Outcome:
    """Have an action carried out on `args.feed`. At a terminal, any `question` must first get a yes."""
    from ..store.history import History
    from ..watch import action_requests

    if question and not args.yes and sys.stdin is not None and sys.stdin.isatty():
        with History(args.state) as stored:
            name = action_requests.find(stored, args.feed).name
        print(printable(question.format(name)), "[y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            return Outcome("Nothing was changed.", ERROR)
    return Outcome(printable(action_requests.ask(args.state, args.feed, action, **arguments)))
