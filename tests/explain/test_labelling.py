"""The accuracy that a few labels guarantee."""

import json

import numpy as np
import pytest
import torch
from support import assert_rate, digits
from support.explanations import made_up

from abn_drift import ABNDrift
from abn_drift.explain.labelling import Labelling

X, Y = digits("new")
# A batch of 100 images, which are all predicted to be cats.
CATS = Labelling(
    doubtful=np.arange(30),
    confident=np.arange(30, 100),
    predicted=np.zeros(100, int),
    class_indices={"0": 0, "1": 1, "cat": 0, "dog": 1},
)


def labelled_as(label, k=100, **changes):
    explanation = made_up(_labelling=CATS, **{"reference_accuracy": 0.95, **changes})
    return explanation.with_labels(dict.fromkeys(explanation.to_label(k), label))


@pytest.mark.parametrize(
    "label, accuracy", [("cat", 1), (0, 1), (0.0, 1), (np.int64(0), 1), ("dog", 0), (None, 0)]
)
def test_a_label_is_a_name_an_index_or_none(label, accuracy):
    assert labelled_as(label, k=2).estimated_accuracy == accuracy


@pytest.mark.parametrize(
    "label, changes, level",
    [
        ("cat", {}, "harmless"),
        ("dog", {}, "harmful"),
        ("cat", {"k": 4}, "unclear"),
        ("cat", {"reference_accuracy": None}, "unclear"),
        ("cat", {"guessed_labels": True}, "unclear"),
        ("cat", {"vanished": ["dog"]}, "unclear"),
    ],
)
def test_the_level_needs_enough_labels_and_a_sound_reference(label, changes, level):
    assert labelled_as(label, **changes).harm_level == level


def test_a_class_that_the_model_does_not_have_counts_as_misclassified_and_is_named():
    with pytest.warns(UserWarning, match="no class for the labels .'seven'"):
        assert labelled_as("seven").estimated_accuracy == 0


def test_chosen_images_are_refused():
    with pytest.raises(ValueError, match="void the guarantee"):
        made_up(_labelling=CATS).with_labels(dict.fromkeys(range(50), "cat"))


@pytest.fixture(scope="module")
def signals(cd):
    return cd.signals(X)


@pytest.fixture(scope="module")
def explanation(cd):
    return cd.explain(X)


def test_the_interval_holds_where_the_model_is_sure_and_wrong(cd, signals):
    # This is the worst case for a sample that favours doubt: only the surest images are wrong.
    is_surest = signals["confidence"] > np.quantile(signals["confidence"], 0.8)
    truth = np.where(is_surest, None, Y)
    rng = np.random.default_rng(0)
    missed = []
    for _ in range(100):
        rows = rng.permutation(len(X))[:200]
        explanation = cd.explain(signals.take(rows))
        labelled = explanation.with_labels({i: truth[rows[i]] for i in explanation.to_label(30)})
        low, high = labelled.accuracy_interval
        missed.append(not low <= (signals["predicted"] == truth)[rows].mean() <= high)
    assert_rate(missed)


def test_labels_give_a_new_explanation_that_counts_them(explanation):
    labelled = explanation.with_labels({i: Y[i] for i in explanation.to_label(30)})
    assert explanation.n_labelled == 0
    assert json.loads(json.dumps(labelled.to_dict()))["n_labelled"] == 30
    assert "30 labels" in labelled.harm


def test_the_sample_favours_doubt(explanation, signals):
    is_doubtful = signals["confidence"] < np.quantile(signals["confidence"], 0.3)
    assert is_doubtful[explanation.to_label(100)].sum() == 39


def test_a_larger_sample_holds_a_smaller_one(explanation):
    assert set(explanation.to_label(50)) < set(explanation.to_label(100))


def test_the_same_batch_gives_the_same_sample(cd, explanation):
    assert cd.explain(X).to_label(100) == explanation.to_label(100)


def test_labels_for_all_images_give_the_true_accuracy(explanation, signals):
    labelled = explanation.with_labels({i: torch.tensor(Y[i]) for i in explanation.to_label(9999)})
    accuracy = (signals["predicted"] == Y).mean()
    assert labelled.accuracy_interval == pytest.approx((accuracy, accuracy))


@pytest.fixture(scope="module")
def without_reference_labels(abn):
    return ABNDrift(digits("reference")[0][:200], model=abn, verbose=0).explain(X)


def test_without_reference_labels_there_is_no_accuracy(without_reference_labels):
    assert without_reference_labels.estimated_accuracy is None
    assert without_reference_labels.harm_level == "unclear"
    assert "without reference labels" in str(without_reference_labels)


def test_the_batchs_labels_then_give_an_accuracy_but_no_level(without_reference_labels):
    indices = without_reference_labels.to_label(50)
    labelled = without_reference_labels.with_labels({i: Y[i] for i in indices})
    assert labelled.estimated_accuracy > 0.8
    assert labelled.harm_level == "unclear"
