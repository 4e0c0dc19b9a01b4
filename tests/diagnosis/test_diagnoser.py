"""The diagnoser, on hand-made probabilities of the causes."""

from types import SimpleNamespace

import numpy as np
import pytest
from support.rows import marginals_of, normal_rows, periods, scenes_of, shifted

from abn_drift.calibration.independent import Independent
from abn_drift.calibration.periodic import Periodic
from abn_drift.diagnosis.diagnoser import Diagnoser
from abn_drift.diagnosis.fault_scores import ceiling_of, is_plainly_faulty
from abn_drift.view import model as view
from abn_drift.view.appearance import ASPECTS

KINDS = [
    "clean",
    "blur",
    "noise",
    "new conditions",
    "unfamiliar content",
    "unsure",
    "local obstruction",
]
# A classifier of causes that reads its answers from the column "probabilities".
CLASSIFIER = SimpleNamespace(
    kinds=KINDS,
    shape=(2, 2, 1),
    log_probabilities=lambda scaled: np.log(scaled["probabilities"]),
    resembles=lambda scaled, kind: True,
)


def images(kinds, seed=1, classes=(0, 1)):
    """Return an image for each of these kinds, of which the classifier is about 95% sure."""
    n = len(kinds)
    rng = np.random.default_rng(seed)
    probabilities = 0.05 * rng.dirichlet(np.ones(len(KINDS)), n)
    probabilities[np.arange(n), [KINDS.index(kind) for kind in kinds]] += 0.95
    columns = {name: rng.normal(size=(n, 2)) for name in ("perception", "marks")}
    columns["layout"] = rng.normal(size=(n, 6))
    columns["patches"] = np.ones((n, 4))
    columns |= {"probabilities": probabilities, "class": np.resize(classes, n)}
    return normal_rows(n, seed).with_columns(columns)


ROWS = images(["clean"] * 300, seed=0)


def diagnoser_with(calibration):
    return Diagnoser(
        ROWS, marginals_of(ROWS), calibration, scenes_of(ROWS), CLASSIFIER, ceiling_of(ROWS), None
    )


OF_SEPARATE_IMAGES = diagnoser_with(Independent())
OF_RUNS = diagnoser_with(Periodic(periods(25, 12)))


def diagnosed(diagnoser, batch):
    diagnosis = diagnoser.diagnose(batch, ["spectrum"])
    return diagnosis.status, diagnosis.kind


@pytest.mark.parametrize("diagnoser", [OF_SEPARATE_IMAGES, OF_RUNS], ids=["independent", "periods"])
@pytest.mark.parametrize(
    "batch, expected",
    [
        (images(["blur"] * 24), ("fault", "blur")),
        (images(["clean"] * 12 + ["noise"] * 12), ("fault", "noise")),
        (images(["clean"] * 12 + ["new conditions"] * 12), ("changed", "new conditions")),
        (images(["new conditions"] * 24), ("changed", "unsure")),
        (images(["unfamiliar content"] * 24), ("changed", "unfamiliar content")),
        (images(["clean"] * 60, classes=[0]), ("changed", "class mix")),
        (images(["clean"] * 24), ("changed", "unsure")),
    ],
    ids=["all", "half", "nights", "lasting weather", "unfamiliar", "one class", "no sign"],
)
def test_the_cause_and_the_status(diagnoser, batch, expected):
    assert diagnosed(diagnoser, batch) == expected


def test_one_faulty_frame_in_a_run_is_no_fault():
    assert diagnosed(OF_RUNS, images(["clean"] * 23 + ["blur"]))[0] == "changed"


def test_a_run_that_two_faults_fit_equally_is_a_fault_with_no_name():
    diagnosis = OF_RUNS.diagnose(images(["blur", "noise"] * 12), ["spectrum"])
    assert (diagnosis.status, diagnosis.kind) == ("fault", "unsure")
    assert sorted(diagnosis.runners_up) == ["blur", "noise"]


def test_a_fault_in_a_few_frames_of_a_run_is_not_plain():
    diagnosis = OF_RUNS.diagnose(images(["clean"] * 18 + ["blur"] * 6), ["spectrum"])
    assert (diagnosis.kind, diagnosis.is_plain) == ("blur", False)


def test_a_fault_in_most_frames_of_a_run_is_plain():
    assert OF_RUNS.diagnose(images(["clean"] * 4 + ["blur"] * 20), ["spectrum"]).is_plain


@pytest.mark.parametrize("noise, kind", [(0, "local obstruction"), (-4, "compression")])
def test_a_smooth_patch_is_no_obstruction_if_the_whole_picture_has_lost_its_noise(noise, kind):
    n = 24
    of_view = {
        view.IN_LIGHT: np.zeros(n, int),
        view.SHOWS_VIEW: np.ones(n, bool),
        view.IS_LOST: np.zeros(n, bool),
        view.CHANGED_CELLS: np.zeros((n, 2, 2), bool),
        view.REPLACED_CELLS: np.zeros((n, 2, 2), bool),
        view.NEW_EDGES: np.zeros((n, 2, 2, 8)),
        view.DEVIATIONS: np.tile(noise * (np.array(ASPECTS) == "noise"), (n, 1)),
        "patches": np.tile([9, 0, 0, 0], (n, 1)),
    }
    batch = images(["local obstruction"] * n).with_columns(of_view)
    assert diagnosed(OF_RUNS, batch) == ("fault", kind)


def test_the_second_fault_among_separate_images_is_the_runner_up():
    diagnosis = OF_SEPARATE_IMAGES.diagnose(images(["blur", "blur", "noise"] * 8), ["spectrum"])
    assert (diagnosis.kind, diagnosis.runners_up) == ("blur", ["noise"])


def test_scores_over_their_ceiling_are_a_fault_though_it_has_no_name():
    batch = shifted(images(["clean"] * 24), "faults", 20, where=slice(2))
    assert diagnosed(OF_SEPARATE_IMAGES, batch) == ("fault", "unsure")


def test_the_ceiling_lies_as_far_above_the_99th_percentile_as_that_above_the_median():
    rows = normal_rows(101, seed=0).with_columns({"faults": np.arange(101.0)[:, None]})
    batch = normal_rows(2, seed=1).with_columns({"faults": np.array([[148.0], [149.0]])})
    assert is_plainly_faulty(batch, ceiling_of(rows)).tolist() == [False, True]
