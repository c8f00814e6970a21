import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_panda.grading.decision import likeliest_score, published_grade
from napari_panda.grading.gleason import ISUP_OF_SCORE, biopsy_score, patterns_of
from napari_panda.models.distributions import difference_cumulative, label_targets, median_grade, unsmooth
from napari_panda.models.member import HeadOutput

seeded = settings(derandomize=True, deadline=None)


def test_a_label_sits_where_the_paper_puts_it():
    bins = np.arange(1, 19)
    expected = np.exp(-((bins - (1 + 3 * 17 / 5)) ** 2) / 8)
    assert label_targets(18, 2.0)[3] == pytest.approx(expected / expected.sum())


@seeded
@given(st.integers(0, 999), st.sampled_from([12, 18, 30, 60]), st.sampled_from([0.02, 1.0]))
def test_unsmoothing_recovers_what_a_perfect_model_believes(seed, bins, spread):
    belief = np.random.default_rng(seed).dirichlet([spread] * 6)
    assert unsmooth(belief @ label_targets(bins, 2.0), 2.0) == pytest.approx(belief, abs=0.005)


@seeded
@given(st.lists(st.floats(0, 1), min_size=5, max_size=5))
def test_cumulative_outputs_become_a_distribution_with_the_same_mean(outputs):
    distribution = difference_cumulative(np.array(outputs))
    assert distribution.min() >= 0
    assert (distribution.sum(), distribution @ np.arange(6)) == pytest.approx((1, sum(outputs)))


def test_cancer_is_decided_before_the_grade():
    distribution = [0.35, 0.05, 0.15, 0.05, 0.3, 0.1]
    assert (median_grade(distribution), median_grade(distribution, 0.7)) == (2, 0)


@pytest.mark.parametrize("bins", [12, 18, 30, 60])
def test_the_published_decoding_inverts_the_targets(bins):
    outputs = [HeadOutput(np.eye(6)[grade], None, curve) for grade, curve in enumerate(label_targets(bins, 2.0))]
    assert [published_grade([opinion]) for opinion in outputs] == list(range(6))


@pytest.mark.parametrize(
    ("areas", "score"),
    [
        ((98, 2, 0), "3+4"),
        ((2, 98, 0), "4+4"),
        ((60, 38, 2), "3+5"),
        ((30, 68, 2), "4+5"),
        ((20, 2, 78), "5+3"),
        ((50, 50, 0), "4+3"),
        ((0, 0, 0), "0+0"),
    ],
)
def test_the_needle_biopsy_rule(areas, score):
    assert biopsy_score(areas) == score


def test_a_focus_under_the_minimum_area_does_not_upgrade():
    assert (biopsy_score((2.0, 0, 0.02), min_area=0.05), biopsy_score((2.0, 0, 0.02))) == ("3+3", "3+5")


@pytest.mark.parametrize("score", ISUP_OF_SCORE)
def test_a_sure_model_gives_every_score(score):
    primary, secondary = patterns_of(score)
    opinion = HeadOutput(np.eye(6)[ISUP_OF_SCORE[score]], np.equal((0, 3, 4, 5), primary).astype(float), None)
    areas = [2.0 * (pattern == primary) + (pattern == secondary) for pattern in (3, 4, 5)]
    assert likeliest_score(ISUP_OF_SCORE[score], [opinion], areas) == score


def test_the_score_is_none_where_the_model_cannot_tell():
    assert likeliest_score(4, [HeadOutput(np.eye(6)[4], None, None)], None) is None
    assert likeliest_score(5, [HeadOutput(np.eye(6)[5], np.eye(4)[3], None)], None) is None


def test_primary_pattern_3_that_lower_grades_explain_does_not_make_a_3_plus_5():
    opinion = HeadOutput(np.array([0, 0.3, 0.3, 0, 0.4, 0]), np.array([0, 0.6, 0.4, 0]), None)
    assert likeliest_score(4, [opinion], None) == "4+4"
