import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from credibly.tables.coarse import inner_range, outer_range, rounded_knots

columns = st.builds(
    lambda seed, power, shift: np.random.default_rng(seed).lognormal(size=30) * 10.0**power + shift,
    st.integers(0, 10**6),
    st.integers(-3, 6),
    st.sampled_from([0, -7, 1e6]),
)


@given(columns)
def test_ranges_lie_just_outside_and_inside_the_extremes(x):
    (low, high), (first, last) = outer_range(x.min(), x.max()), inner_range(x)
    assert x.min() - np.ptp(x) / 10 < low < x.min() < first < np.median(x)
    assert x.max() + np.ptp(x) / 10 > high > x.max() > last > np.median(x)


@given(columns)
def test_knots_keep_their_order_and_are_no_cells(x):
    knots = np.sort(x)[::4]
    moved, gaps = rounded_knots(knots) - knots, np.diff(knots)
    assert (np.maximum(abs(moved[1:]), abs(moved[:-1])) < gaps / 19.9).all()
    assert moved.all()


def test_codes_stay_as_they_are():
    for codes in ([0, 1], [1, 2, 3, 4, 5], [0, 0.1, 0.3, 1, 10], [2019, 2020, 2024]):
        assert rounded_knots(np.array(codes, float)).tolist() == codes
        assert outer_range(codes[0], codes[-1]).tolist() == [codes[0], codes[-1]]
        assert inner_range(np.array(codes, float)) == (codes[0], codes[-1])
