import numpy as np
import pytest

from tests.client.described import THREE, axes_of


@pytest.mark.parametrize(
    ("selection", "mask"),
    [(None, 7), ("J2", 2), (2, 4), (np.int64(0), 1), (["J3", 0, "J3"], 5), (np.arange(2), 3)],
)
def test_axes_are_selected_by_name_or_index(selection, mask):
    assert THREE.mask(selection) == mask


@pytest.mark.parametrize("selection", ["J4", 3, -1, True, 1.0, [False, True, False]])
def test_an_unknown_axis_is_refused_with_the_known_ones(selection):
    with pytest.raises(ValueError, match=r"no axis .* J1, J2, J3"):
        THREE.mask(selection)


def test_an_empty_selection_does_not_mean_all_axes():
    with pytest.raises(ValueError, match="at least one axis"):
        THREE.mask([])


@pytest.mark.parametrize(
    ("values", "vector", "mask"),
    [([1, 2], [1, 2, 0], 3), (np.ones(3), [1, 1, 1], 7), ({"J3": 4, 0: 1}, [1, 0, 4], 5)],
)
def test_values_address_the_first_axes_or_the_named_ones(values, vector, mask):
    spread, given = THREE.spread(values, "position")
    assert (spread.tolist(), given) == (vector, mask)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "for 0 axes"),
        ({}, "for 0 axes"),
        ([0] * 4, "for 4 axes, and this cell has 3"),
        (0.5, "one number, and this cell has 3 axes"),
        ([0, np.nan], "nan, not a finite"),
        ([0, None], "not a finite"),
        ({"J1": np.inf}, "inf, not a finite"),
        (["up"], "array of numbers"),
        ([10**400], "array of numbers"),
        ([[0, 0, 0], [1, 1, 1]], "one number for J1"),
        ({"J1": 1, 0: 2}, "an axis twice"),
    ],
)
def test_bad_values_are_refused_with_the_cause(values, message):
    with pytest.raises(ValueError, match=message):
        THREE.spread(values, "position")


def test_a_cell_of_one_axis_takes_plain_numbers():
    one = axes_of({})
    assert one.spread(0.5, "position")[0].tolist() == [0.5]
    assert one.spread([0, 1], "positions", rows=2)[0].tolist() == [[0], [1]]


def test_jog_acceleration_stands_in_where_none_is_declared():
    assert axes_of({}, {"max_acceleration": None}).max_acceleration.tolist() == [5, 2]
