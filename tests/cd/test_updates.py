"""`update_x_ref`: how `predict` adds batches to the reference."""

import numpy as np
import pytest
from support import digits

from abn_drift import ABNDrift

X, Y = digits("reference")
NEW = digits("new")[0][:60]


def quick(x=X[:200], **options):
    return ABNDrift(x, verbose=0, **options)


@pytest.mark.parametrize("rule", ["last", "reservoir_sampling"])
def test_updates_take_in_new_images(abn, rule):
    cd = quick(model=abn, signals="paper", update_x_ref={rule: 200})
    batch = digits("new")[0][:200]
    cd.score(batch)
    digests = cd.signals(batch)["digest"]
    assert not np.isin(cd._core.reference.rows["digest"], digests).any()
    cd.predict(batch)
    share = np.isin(cd._core.reference.rows["digest"], digests).mean()
    assert cd.n_ref == 200
    assert share == pytest.approx(1 if rule == "last" else 0.5, abs=0.1)


def test_updates_keep_the_class_mix_and_the_accuracy_of_a_sorted_reference(abn):
    order = np.argsort(Y)
    cd = quick(X[order], y_ref=Y[order], model=abn, update_x_ref={"last": 200})
    accuracy = cd.accuracy
    cd.predict(NEW)
    assert set(cd._core.reference.rows["label"]) == {-1, *range(10)}
    cd.predict(digits("new")[0][60:])
    assert cd.accuracy == accuracy
    assert cd.explain(NEW).estimated_accuracy > 0.8
