"""Hand-made explanations, for testing what is written and drawn from them."""

from dataclasses import fields, replace

import numpy as np

from abn_drift.explain.explanation import Example, Explanation
from abn_drift.explain.place import Place


def made_up(**changes):
    """Return the explanation of 40 blurred images with no labels and no pictures, but for `changes`."""
    nowhere = np.zeros((8, 8), bool)
    unknown = Explanation(**{field.name: None for field in fields(Explanation)})
    blurred = replace(
        unknown,
        is_drift=True,
        status="fault",
        calibration="independent",
        p_val=0.001,
        threshold=0.05,
        distance=0.3,
        families={"spectrum": 0.001},
        n_images=40,
        n_counted=40,
        n_ref=500,
        cautions=[],
        cause="blur: softer",
        cause_kind="blur",
        runners_up=[],
        readings={},
        usual={},
        where=Place(None, None, nowhere, nowhere, None, None, False),
        ranking=np.arange(40),
        share_affected=0.5,
        clusters=[],
        harm_level="unclear",
        missed={},
        wrongly_flagged={},
        accuracy_of="your model",
        n_labelled=0,
        task="classification",
        outputs={},
        class_shares={},
        flooded=[],
        vanished=[],
        guessed_labels=False,
        worst=[Example(f"{i}.png", None, None, None) for i in range(4)],
        means=(None, None),
        _shown_groups=[],
    )
    return replace(blurred, **changes)
