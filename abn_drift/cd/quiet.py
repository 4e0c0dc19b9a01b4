"""Hides the warnings that alibi-detect and the frameworks give while they are imported."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_OTHER_PACKAGES = r"(?!abn_drift\b|__main__$)"  # It matches the name of the module that warns.


@contextmanager
def ignoring_library_warnings() -> Iterator[None]:
    """Ignore the warnings of other packages until the block ends.

    `warnings.catch_warnings` would also undo the filters that those packages install as they are
    imported, and that silence them later. So this adds one filter, and takes only that one away.
    """
    warnings.filterwarnings("ignore", module=_OTHER_PACKAGES)
    added = warnings.filters[0]
    try:
        yield
    finally:
        with suppress(ValueError):  # A package may have reset the filters.
            warnings.filters.remove(added)  # type: ignore[attr-defined]
