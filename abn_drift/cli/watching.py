"""The subcommand `watch`."""

from __future__ import annotations

import argparse
import os
import sys
from functools import partial

from ..watch import addresses
from ..watch.options import Plan
from .output import ERROR, SUCCESS, Outcome, naming_history_errors, needing_extra
from .quiet import showing_log
from .watch_options import options_of


@naming_history_errors()
def watch(args: argparse.Namespace) -> Outcome:
    """Watch feeds. Announcements are printed as they come, and the summary of all feeds at the end."""
    stdout = sys.stdout
    # Between two frames, a framework's idle threads would spin for longer than a frame takes.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    with showing_log():
        if bool(args.sources) == bool(args.config):
            raise ValueError("Expected either sources or --config. Pass one of the two.")
        read_plan = None
        if args.config:
            with needing_extra("watch"):
                from . import config
            read_plan = partial(config.read_plan, args)
            plan = read_plan()
            if not plan.feeds:
                raise ValueError(
                    f'Expected a feed in {args.config}, got none. Add [feeds.NAME] with source = "...".'
                )
            addresses.require_any([feed.address for feed in plan.feeds], plan.options.state)
        else:
            options = options_of(args)
            plan = Plan.of(addresses.parse(args.sources, options.state), options)
        with needing_extra("watch"):
            from ..watch import watcher
        if args.test_alerts:
            return _test_alerts(plan)
        ending = watcher.watch(plan, stdout, read_plan)
        return Outcome(ending.summary, ERROR if ending.has_failed else SUCCESS, ending.is_fitting)


def _test_alerts(plan: Plan) -> Outcome:
    from ..watch.targets import Targets

    failures = Targets.of(plan).send_tests()
    if not failures:
        raise ValueError("Expected someone for --test-alerts to tell. Pass --notify or --webhook.")
    lines = [
        f"{name}: {'The test message was delivered.' if failure is None else failure.reason}"
        for name, failure in failures.items()
    ]
    return Outcome("\n".join(lines), ERROR if any(failures.values()) else SUCCESS)
