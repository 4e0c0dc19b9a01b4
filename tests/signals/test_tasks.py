import numpy as np
import pytest
from scipy.special import logit, softmax

from abn_drift.networks.detections import Detections
from abn_drift.networks.heads import Head
from abn_drift.networks.outputs import Response
from abn_drift.signals import tasks
from abn_drift.signals.extremes import finite


def head(task, width):
    return Head(task, None, ["logits"], width=width)


def classified(logits):
    response = Response(perception=np.float32([logits]))
    return tasks.summarise(head("classification", len(logits)), response, None)


def test_a_classifier_gives_each_classs_log_odds():
    logits = [1.0, 3.0, -2.0]
    np.testing.assert_allclose(classified(logits)["perception"][0], logit(softmax(logits)), 1e-6)


def test_confidence_does_not_saturate():
    assert classified([0, 200])["confidence"] == pytest.approx([200])


def test_an_overflow_reads_as_extreme():
    assert finite(np.float32([np.nan, np.inf, -np.inf, 2])).tolist() == [1e6, 1e6, -1e6, 2]


def test_classes_that_are_not_kept_share_the_last_place():
    assert tasks.class_places(np.array([7, 3, 5, 9]), np.array([3, 7])).tolist() == [1, 0, 2, 2]


def test_the_commonest_classes_are_kept_in_their_order():
    kept = tasks.choose_classes(head("classification", 300), np.arange(300.0)[None], named=0)
    assert kept.tolist() == list(range(300 - tasks.KEPT_CLASSES, 300))


def test_boxes_are_counted_by_class_and_place_and_faint_ones_are_not():
    boxes = Detections(
        label=np.array([1, 1, 0]),
        score=np.array([0.9, 0.7, 0.1]),
        amount=np.array([1.0, 1.0, 0.0]),
        x=np.array([0.5, 0.5, 0.1]),
        y=np.array([0.5, 0.5, 0.1]),
        size=np.array([0.2, 0.4, 0.9]),
    )
    columns = tasks.summarise(head("detection", 2), Response(detections=[boxes]), None)
    expected = np.zeros((1, 3, 9))
    expected[0, 1, 4] = 2
    np.testing.assert_array_equal(columns[tasks.AMOUNTS], expected)
    assert columns[tasks.SIZE] == pytest.approx([0.3], abs=1e-3)
