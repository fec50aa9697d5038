"""Frozen encoders, which turn frames and questions into features. This file has the contract; the others one each."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...engine.devices import DeviceName, choose_device
from ...errors import InputError, SetupError
from ...registry import ENCODERS
from ..defaults import DEFAULT_ENCODER
from ..questions import as_description
from .files import model_config


class FrozenEncoder:
    """Made from a ``source`` that names its weights. It is pickled for worker processes: load them on first use.

    An encoder of single frames writes ``encode_frames``. One that sees motion sets ``num_frames`` and writes
    ``encode_clips``. Either may add ``encode_tokens``, to read questions for a trained model, and ``embed_texts``, to
    answer without one.
    """

    version = 1  # raise it when the same frames give other features, so that cached ones are not used
    device: DeviceName = None  # from ``build_encoder``, for the subclass to use
    num_frames = 1  # that it needs for a step; the step's own frame is at ``num_frames // 2``
    frame_interval_sec = 1 / 30  # between those frames; rounded so that a step holds a whole number of them

    def __init__(self, source: str) -> None:
        self.source = source

    @property
    def kind(self) -> str:
        """What features and checkpoints record. Features of one kind must be interchangeable."""
        return self.source

    def encode_frames(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        """``(len(frames), C)`` features of ``(height, width, 3)`` uint8 RGB frames."""
        raise SetupError(f"{self.source}: {type(self).__name__} must define encode_frames, or set num_frames above 1")

    def encode_clips(self, clips: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
        """``(len(clips), C)`` features of clips, each of ``num_frames`` such frames in order."""
        raise SetupError(f"{self.source}: {type(self).__name__} sets num_frames, so it must define encode_clips")

    def encode_tokens(self, texts: Sequence[str]) -> list[np.ndarray]:
        """``(L, C)`` token features of each text, for a trained model."""
        raise NoTextSide(f"{self.source}: reads no text; encode the questions with another, such as {DEFAULT_ENCODER}")

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """``(len(texts), C)`` vectors in the frames' space, for answers without a trained model."""
        raise NoTextSide(f"{self.source}: cannot compare text with video, so it answers only with a --checkpoint")

    def can_read(self, text: str) -> bool:
        """Whether ``text`` is in a script that it knows."""
        return True

    @property
    def methods(self) -> tuple[str, ...]:
        """The ways in which ``encode_frames_by`` makes features, the default first. "exact" is ``encode_frames``."""
        return ("exact",)

    def encode_frames_by(self, method: str, frames: Sequence[np.ndarray]) -> np.ndarray:
        return self.encode_frames(frames)

    def choose_method(self, method: str | None) -> str:
        if method not in (None, *self.methods):
            raise InputError(f"{self.source}: has no method '{method}' for frames, only {' and '.join(self.methods)}")
        return method or self.methods[0]

    @property
    def is_thread_safe(self) -> bool:
        """Whether any thread may call it at any time. It then takes a ``device_turn`` itself, only to compute."""
        return False

    @property
    def runs_on_each_core(self) -> bool:
        """Whether to call it from a thread on each of the CPU's cores at once, a step at a time, and not in batches."""
        return False

    def per_step(self, step_sec: float) -> int:
        """How many of its frames lie in one step."""
        return max(1, round(step_sec / self.frame_interval_sec))

    def frame_settings(self, method: str) -> dict[str, Any]:
        """All that features depend on, beside the frames. Files store this, so it must not change with our layout."""
        module = type(self).__module__.replace("__mp_main__", "__main__")  # a script's name in a worker
        name = f"{__name__ if module.startswith(f'{__name__}.') else module}.{type(self).__qualname__}"
        return {"kind": self.kind, "encoder": name, "version": self.version, "method": method}

    def step_settings(self, method: str, step_sec: float) -> dict[str, Any]:
        """``frame_settings``, and which frames it is given around a step's time."""
        window = {"num_frames": self.num_frames, "frame_interval_sec": round(step_sec / self.per_step(step_sec), 9)}
        return self.frame_settings(method) | (window if self.num_frames > 1 else {})

    def encode_questions(self, texts: Sequence[str]) -> tuple[list[np.ndarray], np.ndarray | None]:
        """Each question's tokens, and the embedding of its description unless this encoder has no shared space."""
        tokens = self.encode_tokens(texts)
        try:
            return tokens, self.embed_texts([as_description(text) for text in texts])
        except NotImplementedError:
            return tokens, None


class NoTextSide(SetupError, NotImplementedError):
    """An encoder was asked for text features that it does not make."""


def build_encoder(
    source: "str | Path | FrozenEncoder | None" = None, type: str | None = None, *, device: DeviceName = None
) -> FrozenEncoder:
    """The encoder for a Hugging Face name or a local folder.

    ``type`` is a name in ``ENCODERS`` or a class's dotted path; by default, the ``model_type`` in the model's config.
    ``device`` is by default the accelerator, where there is one. An encoder that is passed in stays as it is.
    """
    if isinstance(source, FrozenEncoder):
        return source
    source = str(source or DEFAULT_ENCODER)
    ENCODERS.import_from_location()
    if type is None:
        config = model_config(source)
        if "model_type" not in config:
            raise InputError(f"{source}: has no config.json with a model_type, so it is not a transformers model")
        type = str(config["model_type"])
        encoder_class = ENCODERS.module_dict.get(type)  # `get` would import whichever module the file named
    else:
        encoder_class = ENCODERS.get(type)
    if not (inspect.isclass(encoder_class) and issubclass(encoder_class, FrozenEncoder)):
        raise InputError(
            f"{source}: its type '{type}' is not a FrozenEncoder or one of {', '.join(sorted(ENCODERS.module_dict))}"
        )
    encoder = encoder_class(source)
    if device is not None and encoder.device is None:
        encoder.device = choose_device(device)
    return encoder
