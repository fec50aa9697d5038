import numpy as np

from handtraj_plugin.inference.in_order import in_given_order
from handtraj_plugin.structures import Prediction


def step(number, *moments, **more):
    """Each moment is a start and a score, and lasts 10 s."""
    starts, scores = np.array(moments, float).reshape(-1, 2).T
    spans = np.c_[starts, starts + 10]
    return Prediction(clip_uid="c", annotation_uid=str(number), query_idx=0, spans_sec=spans, scores=scores, **more)


def test_a_second_guess_leads_where_it_fits_and_a_step_that_fits_nowhere_is_out_of_order():
    steps = [
        step(0, (0, 0.9), found=True, confidence=0.9),
        step(1, (80, 0.5), (20, 0.3), confidence=0.5),
        step(2, (90, 0.4)),
        step(3, (40, 0.9)),
        step(4, (45, 0.9)),  # which overlaps the one before
        step(5),
    ]
    found = in_given_order(steps)
    assert [one.spans_sec[:, 0].tolist() for one in found] == [[0], [20, 80], [90], [40], [45], []]
    assert [one.found for one in found] == [True, None, None, None, None, False]
    assert [one.out_of_order for one in found] == [False, False, True, False, False, False]
    assert [one.confidence for one in found[:2]] == [0.9, None] and all(one.in_order for one in found)


def test_a_step_whose_moment_belongs_to_another_is_not_found():
    found = in_given_order([step(0, (0, 0.9)), step(1, (41, 0.6)), step(2, (20, 0.9)), step(3, (40, 0.9))])
    assert [(one.found, one.out_of_order) for one in found] == [(None, False), (False, False), *[(None, False)] * 2]
