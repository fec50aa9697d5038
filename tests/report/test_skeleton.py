import numpy as np

from handtraj_plugin.report.skeleton import draw_hands


def test_only_detected_bones_are_drawn_where_they_are():
    image, landmarks = np.zeros((200, 400, 3), np.uint8), np.full((2, 21, 4), np.nan)
    landmarks[..., 3] = 0
    landmarks[1, 0], landmarks[1, 1] = (0.5, 0.25, 0, 1), (0.75, 0.25, 0, 1)
    drawn = draw_hands(image, landmarks)
    rows, columns = np.nonzero(drawn.any(-1))
    np.testing.assert_allclose([rows.min(), rows.max(), columns.min(), columns.max()], [50, 50, 200, 300], atol=4)
    assert drawn[50, 250].argmax() == 1  # the right hand is green
    assert not image.any()
