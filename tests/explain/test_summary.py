"""The sentences of hand-made explanations."""

import pytest
from support.explanations import made_up

EVIDENCE = " (p = 0.001, threshold 0.05)"
ESTIMATE = {"estimated_accuracy": 0.8, "accuracy_interval": (0.7, 0.85), "reference_accuracy": 0.9}
FIGURES = "80% (70% to 85%) for your model, against 90% on the reference."


@pytest.mark.parametrize(
    "status, is_drift, words",
    [
        ("fault", True, "Drift in 40 images" + EVIDENCE),
        ("normal", False, "No drift found in 40 images" + EVIDENCE),
        ("fault", False, "No alarm: the fault in 40 images is below min_distance" + EVIDENCE),
        ("changed", False, "No alarm: the change in 40 images is below min_distance" + EVIDENCE),
        ("unknown", False, "Unknown: 40 images could not be tested against this reference"),
    ],
)
def test_the_verdict_of_each_status(status, is_drift, words):
    assert made_up(status=status, is_drift=is_drift).verdict == words


def test_a_streams_verdict_has_no_p_value():
    assert made_up(p_val=None, threshold=None).verdict == "Drift in 40 images"


@pytest.mark.parametrize(
    "changes, opening",
    [
        ({"harm_level": "harmful"}, "Harmful: estimated accuracy"),
        ({"harm_level": "harmless"}, "Looks harmless: estimated accuracy"),
        ({"harm_level": "harmless", "is_drift": False}, "No loss seen: estimated accuracy"),
        ({"n_labelled": 30, "guessed_labels": True}, "Unclear: 30 labels give an accuracy of"),
    ],
)
def test_the_harm_gives_its_level_and_its_figures(changes, opening):
    assert made_up(**ESTIMATE, **changes).harm == f"{opening} {FIGURES}"


def test_guessed_labels_give_no_figures():
    assert "only assumed to be classes" in made_up(**ESTIMATE, guessed_labels=True).harm


def test_the_built_in_networks_accuracy_is_not_the_users():
    explanation = made_up(**ESTIMATE, accuracy_of="the built-in network")
    assert explanation.harm.endswith("Your own model's may differ.")


def test_confidence_stands_in_for_an_accuracy():
    assert made_up(task="detection", confidence=0.6, reference_confidence=0.8).harm == (
        "Accuracy is not estimated for the task 'detection'. "
        "Mean confidence is 60%, against 80% on the reference."
    )


def test_a_vanished_class_follows_the_harm():
    explanation = made_up(vanished=["cat"], class_shares={"cat": (0.3, 0.01)})
    assert explanation.harm.endswith('labels. The share of "cat" has fallen from 30% to 1%.')


def test_the_summary_has_a_line_for_each_finding():
    assert str(made_up(focus="the object", effect="finds less")).splitlines() == [
        f"Drift in 40 images{EVIDENCE}.",
        "Status: fault.",
        "Cause: blur: softer.",
        "Changed: the object.",
        "Affected: about 50% of the batch. Worst: '0.png', '1.png', '2.png'.",
        "Effect: finds less.",
        "Accuracy cannot be estimated without reference labels.",
    ]


def test_the_summary_holds_no_control_characters():
    assert "\x1b" not in str(made_up(cause='class mix: more "\x1b[2J"'))


def test_the_summary_of_a_camera_without_a_model_says_nothing_of_accuracy():
    assert "ccuracy" not in str(made_up(confidence=None))
