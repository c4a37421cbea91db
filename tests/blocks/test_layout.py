from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from sparksel.blocks import Layout, Member
from tests.blocks.made import make_layout

pytestmark = pytest.mark.filterwarnings("error")

PARTIAL = make_layout(4, 4, [[2, 0], [], [0, 1, 2], [2]])


def test_models_stand_in_order_of_member_and_then_label():
    assert PARTIAL.member_of.tolist() == [0, 0, 2, 2, 2, 3]
    assert PARTIAL.label_of.tolist() == [0, 2, 0, 1, 2, 2]
    assert PARTIAL.spans == [slice(0, 2), slice(2, 2), slice(2, 5), slice(5, 6)]
    assert [models.tolist() for models in PARTIAL.by_label] == [[0, 2], [3], [1, 4, 5], []]
    assert make_layout(4, 4).complete
    assert not PARTIAL.complete


def test_every_kind_of_score_is_centred_on_its_cut():
    layout = make_layout(3, 1, kind=["vote", "probability", "margin"])
    scores = np.array([[0, 0.25, -3], [1, 1, 0.5]], dtype=np.float32)
    assert_array_equal(layout.centre(scores), [[-1, -0.5, -3], [1, 1, 0.5]])


@pytest.mark.parametrize("cut", [0.3, 0.7])
def test_a_score_equal_to_a_cut_that_float32_rounds_is_not_above_it(cut):
    layout = Layout.covering([Member("m", "probability", cut)], ["l"])
    scores = np.array([[cut]], dtype=np.float32)
    assert_array_equal(layout.cuts, scores[0])
    assert_array_equal(layout.centre(scores), [[0]])


def test_a_calibrated_member_is_centred_on_even_odds():
    member = Member("m", "probability", 0.5, calibration=(1.0, np.log(4)))
    centred = Layout.covering([member], list("abcd")).centre(np.array([0, 0.2, 0.5, 1]))
    assert_allclose(centred, [-1, 0, 0.6, 1], atol=1e-5)


def test_each_label_takes_its_first_models_and_shares_its_weight_among_them():
    first = PARTIAL.first_for_each_label(np.array([5, 2, 1, 3, 4, 0]), np.array([1, 0, 2, 3]))
    assert first.tolist() == [2, 5, 1]
    assert PARTIAL.equal_weights(first).tolist() == [0, 0.5, 1, 0, 0, 0.5]


def test_models_are_located_by_name_wherever_members_and_labels_stand():
    members = [PARTIAL.members[2], Member("new", "margin", 0.0), PARTIAL.members[0]]
    other = Layout.covering(members, ["l2", "unknown", "l1"])
    assert PARTIAL.locate(other).tolist() == [4, -1, 3, -1, -1, -1, 1, -1, -1]


def test_another_version_of_a_member_is_not_located():
    members = (replace(PARTIAL.members[0], version="2"), *PARTIAL.members[1:])
    assert PARTIAL.locate(replace(PARTIAL, members=members)).tolist() == [-1, -1, 2, 3, 4, 5]


def centred_alone(member, scores):
    if member.calibration is None:
        return (scores - float(np.float32(member.cut))) * (1 if member.kind == "margin" else 2)
    slope, intercept = member.calibration
    return 2 * expit(slope * member.log_odds(scores) + intercept) - 1


def test_a_layout_centres_each_score_by_its_own_member():
    kinds = {"margin": 0.2, "probability": 0.3, "vote": 0.5}
    lines = (None, (2.0, -1.0))
    members = [Member(k, k, cut, calibration=line) for k, cut in kinds.items() for line in lines]
    layout = Layout.covering(members, ["a"])
    scores = np.random.default_rng(0).random((9, 6))
    expected = np.column_stack(list(map(centred_alone, members, scores.T)))
    assert_allclose(layout.centre(scores), expected)
    models = np.array([3, 0, 3, 5])
    assert_allclose(layout.centre(scores[0, models], models), expected[0, models])
