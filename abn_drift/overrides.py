"""Changing a library's process-wide settings for the length of one call."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from typing import Any

# Two threads that each put back what they found would leave one's change in place.
ONE_AT_A_TIME = threading.RLock()


@contextmanager
def overridden(settings: MutableMapping[str, Any], values: Mapping[str, Any]) -> Iterator[None]:
    with ONE_AT_A_TIME:
        before = {key: settings[key] for key in values if key in settings}
        settings.update(values)
        try:
            yield
        finally:
            for key in values.keys() - before.keys():
                settings.pop(key, None)
            settings.update(before)
