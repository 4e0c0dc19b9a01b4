"""Settles each reference image's label, group and time, from what the user states and the source holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..calibration.periods import ENOUGH_PERIODS
from ..cautions import caution
from ..images import context
from ..images.labels import encode
from ..images.spool import Spool
from ..networks.heads import CLASSIFICATION, EMBEDDING
from ..networks.network import Network
from ..table import Table
from . import targets
from .options import FitOptions

# A source's labels are names and not classes if there are more than this many, and one for every
# other image.
_MAX_SMALL_CLASSES = 10
_LISTED_FOLDERS = 3  # A message names this many subfolders.


class FoundContext(NamedTuple):
    """What is known of a reference's images, apart from their pixels.

    Attributes
    ----------
    table : Table
        Each spooled image's "name", "time", "group" and "label".
    targets, guessed_labels, assumption
        As in `Scan`.
    """

    table: Table
    targets: np.ndarray | None
    guessed_labels: bool = False
    assumption: str | None = None


def find_context(
    spool: Spool, network: Network | None, folders: list[str], options: FitOptions
) -> FoundContext:
    """Return the context of the spooled images, and guess what the source's `folders` are if nobody said.

    `folders` are its first subfolders, and `network` is the one that the user gave, if any.
    """
    if options.subfolders in ("classes", "groups") and not folders:
        raise ValueError(
            f"Expected a folder with every image in a subfolder, for subfolders={options.subfolders!r}, "
            "got another source. Leave it out, or pass y_ref= or groups=."
        )
    table, truth = _context_of(spool, network, bool(folders), options)
    is_guessing = bool(folders) and options.subfolders == "auto" and options.y_ref is None
    if not is_guessing:
        return FoundContext(table, truth)

    are_lots = _must_be_lots(table["label"], network, options)
    if are_lots:
        as_groups = context.stated(len(spool), groups=table["label"])
        table = table.with_columns({**as_groups, "label": np.full(len(spool), None)})
    labels, _ = encode(table["label"])
    are_classes = bool(labels)
    return FoundContext(table, truth, are_classes, _assumption(folders, are_classes, are_lots))


def _context_of(
    spool: Spool, network: Network | None, has_folders: bool, options: FitOptions
) -> tuple[Table, np.ndarray | None]:
    """Return each spooled image's name, time, group and label, and any true values that are no classes.

    What the user states comes before what the source holds.
    """
    labels, times, groups = zip(*spool.notes)
    if not _are_classes(labels, network, has_folders, options):
        labels = (None,) * len(labels)
    y_ref, truth = options.y_ref, None
    if network and y_ref is not None and network.head.task not in (CLASSIFICATION, EMBEDDING):
        truth = targets.checked(network.head, y_ref, spool.seen)[spool.arrived]
        y_ref = None

    stated = context.stated(spool.seen, options.groups, options.times, y_ref)
    found = context.from_source(spool.arrived.tolist(), labels, np.array(times))
    found = found.with_columns({"group": np.array(groups, np.int64)})
    return found.with_columns({k: column[spool.arrived] for k, column in stated.items()}), truth


def _are_classes(
    labels: Sequence[Any], network: Network | None, has_folders: bool, options: FitOptions
) -> bool:
    """Return whether a source's own labels can stand as classes."""
    if network is not None:
        # Subfolders tell how the images are sorted, whatever the task. A data set's other targets do not.
        return has_folders or network.head.task in (CLASSIFICATION, EMBEDDING)
    if options.y_ref is None and len(set(labels)) > max(len(labels) / 2, _MAX_SMALL_CLASSES):
        caution(
            "Most images have a label of their own, so the source's labels are taken as names and ignored."
        )
        return False
    return True


def _must_be_lots(subfolders: np.ndarray, network: Network | None, options: FitOptions) -> bool:
    """Return whether subfolders are enough to be periods, and too many to be the classes of the model."""
    if network is None or network.head.task != CLASSIFICATION or options.groups is not None:
        return False
    count = len(set(subfolders))
    return count >= ENOUGH_PERIODS and count > network.head.width


def _assumption(folders: list[str], as_classes: bool, as_lots: bool) -> str:
    """Tell the user what the subfolders were taken for, and how to say otherwise."""
    listed = ", ".join(map(repr, folders[:_LISTED_FOLDERS]))
    if len(folders) > _LISTED_FOLDERS:
        listed += ", ..."
    if as_lots:
        return (
            f"The subfolders ({listed}) were taken as lots, since they outnumber the model's classes. "
            "If they are not, pass subfolders='classes' or 'ignore'."
        )
    if as_classes:
        return (
            f"The subfolders ({listed}) were taken as classes. Confirm that with subfolders='classes'; "
            "if they are days, lots or cameras, pass 'groups' or 'ignore'."
        )
    return (
        f"The subfolders ({listed}) were not taken as classes. If they are, pass "
        "subfolders='classes'."
    )
