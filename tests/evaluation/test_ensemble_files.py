import numpy as np

from handtraj_plugin.fileio.predictions import read_predictions, write_predictions


def fused(handtraj, folder, predictions, *flags):
    files = [folder / f"{index}.json" for index in range(len(predictions))]
    for file, prediction in zip(files, predictions, strict=True):
        write_predictions(file, [prediction])
    assert handtraj("ensemble", *files, "--out", folder / "out.json", *flags)[0] == 0
    return read_predictions(folder / "out.json")[0].spans_sec[:, 0].tolist()


def test_by_rank_ignores_a_files_scale(handtraj, answer, tmp_path):
    both = answer(0, (1, 2), (10, 20), scores=np.array([0.9, 0.001])), answer(0, (10, 20), scores=np.array([0.5]))
    assert [fused(handtraj, tmp_path, both, *flags) for flags in ([], ["--by-rank"])] == [[1, 10], [10, 1]]


def test_ten_spans_are_read_and_five_are_kept(handtraj, answer, tmp_path):
    many = answer(0, *((start, start + 1) for start in range(11)), scores=np.linspace(1, 0.9, 11))
    last_two = answer(0, (9, 10), (10, 11), scores=np.array([0.5, 0.5]))
    assert fused(handtraj, tmp_path, [many, last_two]) == [9, 0, 1, 2, 3]
