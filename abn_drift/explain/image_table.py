"""A batch as a table for pandas, with a row for each image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from ..calibration.base import Calibration
from ..diagnosis.novelty import novelty_of, novelty_p_values
from ..images.context import group_id
from ..reference.strangeness import Strangeness
from ..signals.families import NOVELTY
from ..table import Table
from .content import Content

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ImageTable:
    """What is needed to list the n images of a batch.

    Attributes
    ----------
    content : Content
    strangeness : Strangeness
    calibration : Calibration
    classes : list of str
        The names of the model's classes. It is empty unless the model sorts images into those.
    has_confidence : bool
    groups : ndarray of shape (n,), optional
        The groups as the user stated them.
    """

    content: Content
    strangeness: Strangeness
    calibration: Calibration
    classes: list[str]
    has_confidence: bool
    groups: np.ndarray | None

    def to_frame(self) -> pd.DataFrame:
        """Return the table that `Explanation.to_frame` documents."""
        import pandas as pd  # It is slow to import, and `abn-drift check` needs no table.

        scaled = self.content.scaled
        novelty = novelty_p_val = np.full(len(scaled), np.nan)
        if NOVELTY.name in scaled:
            novelty = novelty_of(scaled)
            novelty_p_val = novelty_p_values(scaled, self.content.rows, self.calibration)
        cluster = np.full(len(scaled), -1)
        for number, each in enumerate(self.content.clusters):
            cluster[each.indices] = number
        return pd.DataFrame(
            {
                "name": [name if isinstance(name, str) else None for name in scaled["name"]],
                "time": pd.to_datetime(scaled["time"], unit="s"),
                "group": _groups_of(scaled) if self.groups is None else self.groups,
                "predicted": np.array(self.classes)[scaled["predicted"]] if self.classes else None,
                "confidence": expit(scaled["confidence"]) if self.has_confidence else np.nan,
                "novelty": novelty,
                "novelty_p_val": novelty_p_val,
                "fault_score": self._fault_scores(),
                "cluster": cluster,
            }
        )

    def _fault_scores(self) -> np.ndarray:
        """They have the scale of novelty: the reference's median is 0, and its 95th percentile 1."""
        median, high = np.quantile(self.strangeness.usual_fault_scores, [0.5, 0.95])
        return (self.strangeness.fault_score(self.content.scaled) - median) / max(
            high - median, 1e-6
        )


def _groups_of(scaled: Table) -> list[str | None]:
    """Signals hold only a hash of each group. A file's first subfolder with that hash is its name."""
    folders = [str(name).partition("/")[0] for name in scaled["name"]]
    return [
        name if group_id(name) == group else None for name, group in zip(folders, scaled["group"])
    ]
