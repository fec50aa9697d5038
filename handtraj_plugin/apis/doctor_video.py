"""``handtraj doctor``'s checks of what raw video needs. Each returns what it found, or raises."""

import math
import re
import string
from importlib import import_module, metadata
from pathlib import Path

import numpy as np
import torch

_COLOURS = {"red": (200, 40, 40), "blue": (40, 40, 200)}
_RATE, _COLOUR_SEC = 5, 4
_ENCODER_TOLERANCE = 0.1
_BRIEFLY = {"model.backbone.width": 16, "train_cfg.max_epochs": 1}


def check_video(folder: Path) -> str:
    from ..video.reader import frames_at

    frames = frames_at(_write_video(folder / "clip.mp4"), [1, 1 + _COLOUR_SEC], 64)
    found, colours = np.array([frame.mean((0, 1)) for frame in frames]), list(_COLOURS.values())
    if np.abs(found - colours).max() > 10:
        raise ValueError(f"the colours {colours} came back as {found.round().tolist()}")
    return "H.264 written and read back"


def check_encoder(folder: Path, device: torch.device) -> str:
    """``index`` has kernels of its own: 8-bit products on x86, and 16-bit ones on a GPU."""
    from ..extractors.encoders import build_encoder

    frames = list(np.random.default_rng(0).integers(256, size=(2, 48, 64, 3), dtype=np.uint8))
    encoder = build_encoder(source := str(_write_encoder(folder / "siglip")), device=device)
    found = encoder.encode_frames_by(method := encoder.choose_method(None), frames)
    exact = build_encoder(source, device=torch.device("cpu")).encode_frames(frames)
    error = np.linalg.norm(found - exact) / np.linalg.norm(exact)
    result = f"features by the method {method} on {device} differ by {error:.2%} from the CPU's exact ones"
    if not error <= _ENCODER_TOLERANCE:
        raise ValueError(result)
    return result


def check_asking(folder: Path, device: torch.device) -> str:
    """A user's whole way, from a video to a trained answer, with a tiny SigLIP of random weights."""
    from ..extractors.encoders import build_encoder
    from ..inference.inferencer import NLQInferencer
    from .extract import extract_text, extract_video
    from .training import train

    root, video = folder / "root", _write_video(folder / "videos/clip.mp4")
    encoder = build_encoder(str(_write_encoder(folder / "siglip")), device=device)
    rows = [f"clip,{name},{i * _COLOUR_SEC},{(i + 1) * _COLOUR_SEC}" for i, name in enumerate(_COLOURS)]
    (root / "annotations").mkdir(parents=True)
    (root / "annotations/train.csv").write_text("\n".join(["video,query,start,end", *rows]))
    for _, outcome in extract_video([video], root, encoder, cache=False):
        if isinstance(outcome, Exception):
            raise outcome
    extract_text(root, encoder)
    last = train("small/match", root, work_dir=root / "run", device=device, progress=False, cfg_options=_BRIEFLY)
    for source, checkpoint in ("untrained", None), ("trained", last):
        ask = NLQInferencer(checkpoint=checkpoint, encoder=encoder, device=device, cache=False)
        for answer in ask(video.parent, list(_COLOURS)):
            start_sec, end_sec, score = answer["spans"][0]
            if not (answer["source"] == source and 0 <= start_sec <= end_sec and math.isfinite(score)):
                raise ValueError(f"the {source} answer was {answer}")
    return "a video was encoded by a SigLIP of random weights, and answered untrained and trained"


def check_hands(folder: Path) -> str:
    from ..extractors.defaults import HAND_METHODS
    from ..extractors.hands import HandDetector, can_find_hands
    from ..fileio.folders import cache_dir

    methods = list(filter(can_find_hands, HAND_METHODS))
    if "plain" in methods and [int(part) for part in re.findall(r"\d+", metadata.version("mediapipe"))] >= [0, 10, 34]:
        raise ValueError("this MediaPipe may report usage to Google: pip install 'mediapipe<0.10.34'")
    if not any(cache_dir().glob("hand_landmarker.task")):
        import_module("ai_edge_litert.interpreter")  # which loads its native library
        return "LiteRT starts; the hand model is fetched on first use"
    for method in methods:
        with HandDetector(method=method).tracker() as tracker:
            tracker.add(0.0, np.zeros((48, 64, 3), np.uint8))
    return f"a frame was searched: {', '.join(methods)}"


def _write_video(path: Path) -> Path:
    import av

    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=_RATE, width=64, height=48)
        for colour in np.array(list(_COLOURS.values()), np.uint8).repeat(_RATE * _COLOUR_SEC, 0):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.tile(colour, (48, 64, 1)))))
        container.mux(stream.encode())
    return path


def _write_encoder(folder: Path) -> Path:
    import transformers

    from ..extractors.encoders.pretrained import quietly

    if folder.exists():
        return folder
    letters = string.ascii_lowercase
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    tower = dict(hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
    text = dict(vocab_size=len(tokens), bos_token_id=len(tokens) - 2, eos_token_id=len(tokens) - 1, **tower)
    vision = dict(image_size=56, patch_size=4, **tower)  # with fewer patches, only the exact method would be used
    with quietly():
        for part in (
            transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=vision)),
            transformers.SiglipImageProcessorPil(size=dict(height=56, width=56)),
            transformers.CLIPTokenizer(vocab={token: index for index, token in enumerate(tokens)}, merges=[]),
        ):
            part.save_pretrained(folder)
    return folder
