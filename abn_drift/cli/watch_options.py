"""From the arguments of `watch`, which a config may have filled in, to its options."""

from __future__ import annotations

import argparse

from ..watch.options import Options
from .models import model_arguments

_DEFAULT_KEEP = 730 * 86_400  # Seconds.


def options_of(args: argparse.Namespace) -> Options:
    """Collect the options, and refuse those that would have no effect."""
    if args.state is None:
        raise ValueError("Expected --state, the folder for the history, got none. Name a new one.")
    model = model_arguments(args)
    if args.detector and any((args.learn, model, args.backend, args.device)):
        raise ValueError(
            "--detector brings its own network and reference. Leave out --learn and the model's options."
        )
    if model and not args.model:
        raise ValueError(
            "--classes, --task and --model-output would have no effect without --model. Leave them out."
        )
    # In a config, each feed may have recipients of its own.
    if args.notify_pictures and not args.notify and not args.config:
        raise ValueError("--notify-pictures would have no effect without --notify. Leave it out.")
    return Options(
        state=args.state,
        keep=args.keep or _DEFAULT_KEEP,
        config=args.config,
        learn=args.learn,
        fps=args.fps,
        once=args.once,
        time_format=args.time_format,
        timezone=args.timezone,
        check_certificate=args.check_certificate,
        ignore=tuple(args.ignore) if args.config else None,
        sensitivity=args.sensitivity,
        min_duration=args.min_duration,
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
