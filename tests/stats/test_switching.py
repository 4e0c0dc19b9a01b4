import numpy as np
import pytest

from abn_drift.stats.switching import Discriminant


def groups_at(*centres):
    """Groups of one column, each with exactly its centre as mean, and a variance of 1."""
    return [centre + np.array([[-1.0], [1.0]]) for centre in centres]


def column(*values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize("centres", [(0, 2), (0, 2, 5)])
def test_log_likelihoods_are_those_of_normal_distributions(centres):
    discriminant = Discriminant.fit(groups_at(*centres))
    rows = column(-1, 0.5, 4)
    found = rows @ discriminant.weights + discriminant.intercepts
    expected = -0.5 * (rows - centres) ** 2
    np.testing.assert_allclose(found - found[:, :1], expected - expected[:, :1], atol=1e-9)


def test_a_larger_group_is_no_likelier():
    small, large = groups_at(0, 2)
    discriminant = Discriminant.fit([small, large.repeat(50, 0)])
    ((first, second),) = column(1) @ discriminant.weights + discriminant.intercepts
    assert first == pytest.approx(second, abs=1e-9)


def test_a_constant_column_is_ignored():
    groups = [np.hstack([rows, np.zeros_like(rows)]) for rows in groups_at(0, 10, 20)]
    np.testing.assert_allclose(Discriminant.fit(groups).confusion, np.eye(3), atol=1e-9)


def test_one_doubtful_row_does_not_change_the_group_but_several_do():
    # A row at 2 favours the second group by 2 in log likelihood, and a change costs 4.
    discriminant = Discriminant.fit(groups_at(0, 2))
    found = discriminant.follow(column(0, 0, 0, 2, 0, 0, 2.1, 2.1, 2.1), np.zeros(2))
    assert found.tolist() == [0, 0, 0, 0, 0, 0, 0, 1, 1]


def test_following_in_pieces_equals_following_at_once():
    discriminant = Discriminant.fit(groups_at(0, 2))
    rows = np.random.default_rng(0).normal(1, 2, (60, 1))
    odds = np.zeros(2)
    pieces = [discriminant.follow(piece, odds) for piece in np.split(rows, 20)]
    np.testing.assert_array_equal(np.concatenate(pieces), discriminant.follow(rows, np.zeros(2)))


def test_a_row_between_two_groups_could_be_from_either():
    possible = Discriminant.fit(groups_at(0, 10)).possible(column(0, 5, 10))
    assert possible.tolist() == [[True, False], [True, True], [False, True]]


def test_shares_are_corrected_for_the_confusion_of_close_groups():
    rng = np.random.default_rng(0)
    discriminant = Discriminant.fit([rng.normal(centre, 1, (4000, 1)) for centre in (0, 1)])
    batch = np.vstack([rng.normal(0, 1, (3600, 1)), rng.normal(1, 1, (400, 1))])
    np.testing.assert_allclose(discriminant.shares(batch, rng)[0], [0.9, 0.1], atol=0.05)


def test_few_rows_of_close_groups_leave_several_shares_open():
    rng = np.random.default_rng(0)
    discriminant = Discriminant.fit([rng.normal(centre, 1, (200, 1)) for centre in (0, 1)])
    assert len(discriminant.shares(column(0, 1, 0.5), rng)) > 1
