import numpy as np
import pytest

from handtraj_plugin.errors import InputError
from handtraj_plugin.inference.segmentation import Segmenter
from handtraj_plugin.structures import UNTRAINED, Clip, Prediction, TimeGrid


def predicted(rows, scale=1, **more):
    """``rows`` has each second's probability in tenths. The one span is the first stretch of the highest."""
    timeline = np.array([int(tenths) / 10 + 0.01 for tenths in rows.replace(".", "0")])
    first = timeline.argmax()
    length = np.argmin(np.r_[timeline[first:] == timeline.max(), False])
    fields = dict(timeline=timeline.repeat(scale), scores=timeline[[first]], confidence=timeline.max()) | more
    spans_sec = np.array([[first, first + length]], float)
    return Prediction(clip_uid="c", annotation_uid="q", query_idx=0, spans_sec=spans_sec, **fields)


def segmented(*predictions, seconds=24, scale=1, gives_probability=True, **options):
    grid = TimeGrid(seconds * scale, 1 / scale, 0.5 / scale)
    clip = Clip("c", np.ones((grid.num_steps, 1)), grid, seconds)
    return Segmenter(**options)(clip, "abcd"[: len(predictions)], predictions, gives_probability=gives_probability)


def spans(found):
    return [one[:3] for one in found.segments]


@pytest.mark.parametrize("scale", [1, 10])
def test_steps_compete_repeat_and_go_missing_and_pauses_stay_empty(scale):
    found = segmented(
        predicted("9999........9999...7....", scale),
        predicted("..668888................", scale),
        predicted("....6666................", scale),  # which only looks like the one before
        scale=scale,
    )
    assert spans(found) == [("a", 0, 4), ("b", 4, 8), ("a", 12, 16)]
    assert list(found.skipped) == ["c"] and found.rows()[-1] == ("c", "c", None)


def test_a_step_is_found_more_often_than_the_model_gives_spans():
    found = segmented(predicted("9999...." * 500), seconds=4000)
    assert spans(found) == [("a", start, start + 4) for start in range(0, 4000, 8)]


def test_a_brief_step_is_found_among_long_ones():
    long = [predicted(("." * start + "9" * 40).ljust(130, ".")) for start in (0, 40, 80)]
    assert spans(segmented(*long, predicted("." * 124 + "99...."), seconds=130))[-1] == ("d", 124, 126)


def test_a_rival_lowers_the_confidence():
    step = predicted("9999".ljust(24, "."))
    alone, rivalled = segmented(step), segmented(step, predicted("8888".ljust(24, ".")))
    assert alone.segments[0].confidence > 0.9 > 0.7 > rivalled.segments[0].confidence
    assert alone.confidence > rivalled.confidence and rivalled.skipped["b"] < 0.7


def test_what_ask_does_not_find_is_skipped():
    assert segmented(predicted("9999".ljust(24, "."), found=False)).segments == ()


def test_scores_that_are_no_probabilities_count_by_their_peaks_and_are_never_sure():
    rows = "666666669999666666666666"
    zero_shot = segmented(predicted(rows, source=UNTRAINED, confidence=0.2), scale=2)  # at half the clip's rate
    assert spans(zero_shot) == [("a", pytest.approx(8, abs=0.5), 12)] and zero_shot.segments[
        0
    ].confidence == pytest.approx(0.2)
    for more in {}, dict(timeline=None):
        assert segmented(predicted(rows, confidence=None, **more), gives_probability=False).segments == (
            ("a", 8, 12, 0.5),
        )


def test_settings_are_checked():
    with pytest.raises(InputError, match="finite"):
        Segmenter(bias=float("nan"))
