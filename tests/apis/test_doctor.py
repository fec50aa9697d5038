import pytest
import torch

from handtraj_plugin.apis import doctor
from handtraj_plugin.extractors.encoders.fast_siglip import FastSiglipTower


def test_a_sound_machine_passes(handtraj, monkeypatch):
    monkeypatch.setattr(doctor, "half_precision", lambda _: None)
    status, out, _ = handtraj("doctor", "--device", "cpu")
    assert status == 0 and f"torch {torch.__version__}".partition("+")[0] in out, out
    assert all(f"ok     {name}:" in out for name in ("Training handtraj", "Training handtraj_match", "Video", "Asking"))
    assert out.count("saved, resumed, loaded") == 2 and "ok     Encoder:" in out and "the method fast on cpu" in out


def test_a_wrong_kernel_of_index_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(FastSiglipTower, "forward", lambda _, pixels: torch.ones(len(pixels), 32))
    with pytest.raises(ValueError, match="the method fast on cpu differ by"):
        doctor.check_encoder(tmp_path, torch.device("cpu"))


def test_failures_are_named_and_the_other_checks_still_run(handtraj, monkeypatch):
    monkeypatch.setattr(doctor, "unused_gpu", lambda: "no code for the V100")
    monkeypatch.setattr(doctor, "half_precision", lambda _: torch.bfloat16)
    monkeypatch.setattr(doctor, "check_asking", lambda *_: "asked")
    monkeypatch.setattr(doctor, "_train", lambda *_: "trained")
    monkeypatch.setattr(doctor, "_timelines", lambda *arguments: torch.tensor([1, 0.5 * arguments[-1]]).numpy())
    status, out, _ = handtraj("doctor")
    assert status == 1 and "differ by 50.00%" in out and "ok     Video:" in out
    assert out.endswith("Failed: GPU; Answers handtraj, --amp; Answers handtraj_match, --amp.\n")
