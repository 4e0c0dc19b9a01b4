import numpy as np
import pytest
from support import assert_rate

from abn_drift.cautions import DriftWarning
from abn_drift.signals.classes import beats_chance, match_classes, require_fitting_order

CODES = np.array([0, 0, 1, 1])


def test_labels_are_matched_by_any_part_of_a_name_in_any_case():
    names = ["bird", "hound, dog", "cat"]
    _, outputs = match_classes(["Cat", "dog"], CODES, CODES, 3, names, trained_here=False)
    assert outputs == {"Cat": 2, "dog": 1}


def test_labels_are_matched_as_indices():
    _, outputs = match_classes([1.0, 4.0], CODES, CODES, 5, [], trained_here=False)
    assert outputs == {"1.0": 1, "4.0": 4}


def test_labels_in_sorted_order_name_the_outputs_of_a_model_without_names():
    classes, _ = match_classes(["bad", "good"], CODES, CODES, 2, [], trained_here=False)
    assert classes == ["bad", "good"]


@pytest.mark.parametrize("predicted, output_of_a", [(CODES, 0), (1 - CODES, 1)])
def test_the_predictions_decide_between_names_and_sorted_order(predicted, output_of_a):
    _, outputs = match_classes(["a", "b"], CODES, predicted, 2, ["b", "a"], trained_here=False)
    assert outputs["a"] == output_of_a


def test_labels_that_fit_no_output_are_dropped_with_a_warning():
    with pytest.warns(DriftWarning, match="neither names nor indices"):
        _, outputs = match_classes(["a", "b"], CODES, CODES, 3, [], trained_here=False)
    assert outputs == {}


def test_sorted_order_is_not_tried_where_the_user_has_named_the_outputs():
    _, outputs = match_classes(["a", "b"], CODES, CODES, 2, ["b", "a"], False, may_sort=False)
    assert outputs == {"a": 1, "b": 0}


def predictions(accuracy, n, seed):
    rng = np.random.default_rng(seed)
    labels = (rng.random(n) < 0.3).astype(int)
    return labels, np.where(rng.random(n) < accuracy, labels, 1 - labels)


def is_refused(labels, predicted, is_guessed):
    try:
        require_fitting_order(labels, predicted, is_guessed)
    except ValueError:
        return True
    return False


@pytest.mark.parametrize("accuracy, is_guessed", [(0.1, False), (0.33, True)])
def test_swapped_labels_are_refused(accuracy, is_guessed):
    assert all(is_refused(*predictions(accuracy, 400, seed), is_guessed) for seed in range(20))


def test_a_model_that_only_guesses_is_seldom_refused():
    assert_rate([is_refused(*predictions(0.5, 200, seed), True) for seed in range(500)], 0.01)


def test_right_predictions_beat_chance():
    assert beats_chance(CODES.repeat(5), CODES.repeat(5))


def test_always_guessing_the_commonest_class_does_not_beat_chance():
    assert not beats_chance(np.repeat([0, 1], [95, 5]), np.zeros(100, int))
