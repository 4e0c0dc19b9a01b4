"""The subcommands `watch`, `history` and `accept`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..watch.addresses import parse
from ..watch.options import Options
from .models import model_arguments
from .output import ERROR, SUCCESS, Outcome
from .quiet import showing_log


@contextmanager
def _naming_history_errors() -> Iterator[None]:
    """Turn a history that is locked or cannot be written into an error that is shown in one line."""
    from ..store.history import HistoryUnavailable

    try:
        yield
    except HistoryUnavailable as error:
        raise OSError(
            f"Expected a history that can be used, but: {error}. Check the state folder's disk and "
            "permissions, and that no other program holds the history."
        ) from error


@_naming_history_errors()
def watch(args: argparse.Namespace) -> Outcome:
    """Watch feeds. Announcements are printed as they come, and the summary of all feeds at the end."""
    stdout = sys.stdout
    with showing_log():
        options = _watch_options(args)
        addresses = parse(args.sources, args.state)
        try:
            from ..watch import watcher
        except ModuleNotFoundError as error:
            raise ImportError(
                f"watch needs {error.name}. Install abn-drift with the extra [watch]."
            ) from None
        if args.test_alerts:
            return _test_alerts(options)
        ending = watcher.watch(addresses, options, stdout)
        return Outcome(ending.summary, ERROR if ending.has_failed else SUCCESS, ending.is_fitting)


@_naming_history_errors()
def history(args: argparse.Namespace) -> Outcome:
    """List a state folder's feeds and incidents, and write their page. The folder is left as it is."""
    from ..store.history import History
    from ..watch import summary

    with History(args.state) as stored, stored.snapshot():
        if args.html:
            from ..watch import page

            page.write(stored, args.html, images=not args.no_images)
        if args.json:
            return Outcome(json.dumps(summary.as_json(stored)))
        if args.readings:
            return Outcome(summary.readings_as_csv(stored))
        return Outcome(summary.as_text(stored))


@_naming_history_errors()
def accept(args: argparse.Namespace) -> Outcome:
    """Make a feed's present view normal. The feed is given by its name or its URL."""
    from ..watch.requests import ask

    return Outcome(ask(args.state, args.feed))


def _test_alerts(options: Options) -> Outcome:
    from ..watch.alerts import send_tests, targets_of

    failures = send_tests(targets_of(options.notify, options.webhooks))
    if not failures:
        raise ValueError("Expected someone for --test-alerts to tell. Pass --notify or --webhook.")
    lines = [
        f"{name}: {'It took the message.' if failure is None else failure.reason}"
        for name, failure in failures.items()
    ]
    return Outcome("\n".join(lines), ERROR if any(failures.values()) else SUCCESS)


def _watch_options(args: argparse.Namespace) -> Options:
    """Collect the options of `watch`, and refuse those that would have no effect."""
    model = model_arguments(args)
    if args.detector and any((args.learn, model, args.backend, args.device)):
        raise ValueError(
            "--detector brings its own network and reference. Leave out --learn and the model's options."
        )
    if model and not args.model:
        raise ValueError(
            "--classes, --task and --model-output would have no effect without --model. Leave them out."
        )
    if args.notify_pictures and not args.notify:
        raise ValueError("--notify-pictures would have no effect without --notify. Leave it out.")
    return Options(
        state=args.state,
        keep=args.keep,
        learn=args.learn,
        fps=args.fps,
        once=args.once,
        time_format=args.time_format,
        timezone=args.timezone,
        model=model,
        detector=args.detector,
        allow_pickle=args.allow_pickle,
        backend=args.backend,
        device=args.device,
        notify=tuple(args.notify),
        webhooks=tuple(args.webhook),
        notify_pictures=args.notify_pictures,
        html=args.html,
        images=not args.no_images,
        metrics=args.metrics,
        ray=args.ray,
    )
