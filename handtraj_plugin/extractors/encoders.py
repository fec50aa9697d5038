"""Frozen image-text encoders, which turn frames and questions into features."""

import hashlib
import inspect
import json
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..engine.devices import DeviceName, choose_device, fast_bfloat16
from ..errors import InputError, require
from ..registry import ENCODERS
from .defaults import DEFAULT_ENCODER
from .fast_siglip import MIN_PATCHES, FastSiglipTower
from .questions import as_description
from .ranks import local_rank

logger = logging.getLogger(__name__)


class FrozenEncoder(ABC):
    """Made from a ``source`` that names its weights. It is pickled for worker processes: load them on first use."""

    version = 1  # raise it when the same frames give other features, so that cached ones are not used
    device: DeviceName = None  # from ``build_encoder``, for the subclass to use

    def __init__(self, source: str) -> None:
        self.source = source

    @property
    def kind(self) -> str:
        """What features and checkpoints record. Features of one kind must be interchangeable."""
        return self.source

    @abstractmethod
    def encode_frames(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        """``(len(frames), C)`` features of ``(height, width, 3)`` uint8 RGB frames."""

    @abstractmethod
    def encode_tokens(self, texts: Sequence[str]) -> list[np.ndarray]:
        """``(L, C)`` token features of each text, for a trained model."""

    @abstractmethod
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """``(len(texts), C)`` vectors in the frames' space, for answers without a trained model."""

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

    def frame_settings(self, method: str) -> dict[str, Any]:
        """All that frames' features depend on, beside the frames."""
        module = type(self).__module__.replace("__mp_main__", "__main__")  # a script's name in a worker
        name = f"{module}.{type(self).__qualname__}"
        return {"kind": self.kind, "encoder": name, "version": self.version, "method": method}

    def encode_questions(self, texts: Sequence[str]) -> tuple[list[np.ndarray], np.ndarray | None]:
        """Each question's tokens, and the embedding of its description unless this encoder has no shared space."""
        tokens = self.encode_tokens(texts)
        try:
            return tokens, self.embed_texts([as_description(text) for text in texts])
        except NotImplementedError:
            return tokens, None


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
    if type is None:
        config = _config(source)
        if "model_type" not in config:
            raise InputError(f"{source}: has no config.json with a model_type, so it is not a transformers model")
        type = str(config["model_type"])
        encoder_class = ENCODERS.module_dict.get(type)  # `get` would import whichever module the file named
    else:
        encoder_class = ENCODERS.get(type)
    if not (inspect.isclass(encoder_class) and issubclass(encoder_class, FrozenEncoder)):
        raise InputError(
            f"{source}: its type '{type}' is not a FrozenEncoder or one of {', '.join(ENCODERS.module_dict)}"
        )
    encoder = encoder_class(source)
    if device is not None and encoder.device is None:
        encoder.device = choose_device(device)
    return encoder


class TransformersEncoder(FrozenEncoder):
    """A two-tower model of the transformers library. Frames run in bfloat16 where that is fast, text in float32."""

    model_class: str
    padding: str

    @cached_property
    def kind(self) -> str:
        """The Hugging Face name; for a folder, which may move or be overwritten, its name and a hash of its weights."""
        folder = Path(self.source)
        if not folder.is_dir():
            return self.source
        digest = hashlib.sha256()
        for path in sorted(folder.glob("*.safetensors")) or sorted(folder.glob("pytorch_model*.bin")):
            with path.open("rb") as file:
                while chunk := file.read(2**20):
                    digest.update(chunk)
        return f"{folder.resolve().name}@{digest.hexdigest()[:12]}"

    def __getstate__(self) -> dict[str, Any]:
        """A worker loads the weights itself."""
        return {name: value for name, value in vars(self).items() if name not in ("_model", "_towers")}

    @torch.inference_mode()
    def encode_frames(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        model = self._model
        for name, part in model.named_children():
            if name in ("vision_model", "visual_projection"):  # not on loading: most questions need no frames
                part.to(self._frames_dtype)
        output = model.get_image_features(self._pixels(frames).to(model.device, self._frames_dtype))
        return output.pooler_output.float().cpu().numpy()

    def _pixels(self, frames: Sequence[np.ndarray]) -> torch.Tensor:
        return self._image_processor(list(frames), input_data_format="channels_last", return_tensors="pt").pixel_values

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._run_text(texts)[2]

    @torch.inference_mode()
    def _run_text(self, texts: Sequence[str]) -> tuple[np.ndarray, list[int], np.ndarray]:
        """States after the final norm, how many of each text's are not padding, and the texts' embeddings."""
        model = self._model
        tokens = self._tokenizer(
            [text.lower() for text in texts],
            padding=self.padding,
            padding_side="right",
            truncation=True,
            max_length=model.config.text_config.max_position_embeddings,
            return_attention_mask=True,
            return_tensors="pt",
        )
        # No mask: SigLIP was trained without one, and CLIP's tokens see only those before them.
        output = model.get_text_features(tokens["input_ids"].to(model.device))
        lengths = tokens["attention_mask"].sum(1).tolist()
        return output.last_hidden_state.cpu().numpy(), lengths, output.pooler_output.cpu().numpy()

    @cached_property
    def _device(self) -> torch.device:
        device = choose_device(self.device)
        is_any_gpu = device.type == "cuda" and device.index is None
        return torch.device("cuda", local_rank() % torch.cuda.device_count()) if is_any_gpu else device

    @cached_property
    def _frames_dtype(self) -> torch.dtype:
        return torch.bfloat16 if fast_bfloat16(self._device) else torch.float32

    @cached_property
    def _model(self) -> Any:
        return self._load().to(self._device)

    def _load(self) -> Any:
        with _loading(self.source) as transformers:
            model, info = getattr(transformers, self.model_class).from_pretrained(
                self.source,
                dtype=torch.float32,
                attn_implementation="sdpa",  # left to the model's config, this may name code to download
                weights_only=True,
                output_loading_info=True,
            )
        if missing := info["missing_keys"]:
            raise InputError(f"{self.source}: its weights lack {len(missing)} tensors, such as {min(missing)}")
        return model.eval()

    @cached_property
    def _image_processor(self) -> Any:
        with _loading(self.source) as transformers:
            return transformers.AutoImageProcessor.from_pretrained(self.source, trust_remote_code=False)

    @cached_property
    def _tokenizer(self) -> Any:
        with _loading(self.source) as transformers:
            return transformers.AutoTokenizer.from_pretrained(self.source, trust_remote_code=False)


@ENCODERS.register_module("siglip")
class SiglipEncoder(TransformersEncoder):
    """SigLIP. A text's tokens are its words, and last the state from which SigLIP makes its embedding."""

    model_class = "SiglipModel"
    padding = "max_length"  # it embeds the last position, padding or not

    @cached_property
    def methods(self) -> tuple[str, ...]:
        """Patches are merged only on request, since that costs accuracy.

        A model with few patches is quick as it is, and a subclass's own way with frames is kept.
        """
        vision = _config(self.source).get("vision_config") or {}
        patches = (vision.get("image_size", 224) // vision.get("patch_size", 16)) ** 2
        is_fit = patches >= MIN_PATCHES and type(self).encode_frames is SiglipEncoder.encode_frames
        return ("fast", "fastest", "exact") if is_fit else ("exact",)

    def encode_frames_by(self, method: str, frames: Sequence[np.ndarray]) -> np.ndarray:
        if method == "exact":
            return self.encode_frames(frames)
        if method not in self._towers:
            tower = self._load().vision_model
            self._towers[method] = FastSiglipTower(tower, self._device, self._frames_dtype, merge=method == "fastest")
        with torch.inference_mode():
            return self._towers[method](self._pixels(frames)).float().cpu().numpy()

    @cached_property
    def _towers(self) -> dict[str, FastSiglipTower]:
        return {}

    def encode_tokens(self, texts: Sequence[str]) -> list[np.ndarray]:
        states, lengths, _ = self._run_text(texts)
        return [state[[*range(length - 1), -1]] for state, length in zip(states, lengths, strict=True)]

    def encode_questions(self, texts: Sequence[str]) -> tuple[list[np.ndarray], np.ndarray | None]:
        """A question that is its own description goes through the model once."""
        if any(
            getattr(type(self), name) is not getattr(SiglipEncoder, name) for name in ("encode_tokens", "embed_texts")
        ):
            return super().encode_questions(texts)
        descriptions = [as_description(text).lower() for text in texts]
        distinct = list(dict.fromkeys([*map(str.lower, texts), *descriptions]))
        states, lengths, embeddings = self._run_text(distinct)
        rows = [distinct.index(text.lower()) for text in texts]
        tokens = [states[row, [*range(lengths[row] - 1), -1]] for row in rows]
        return tokens, embeddings[[distinct.index(text) for text in descriptions]]


@ENCODERS.register_module("clip")
class ClipEncoder(TransformersEncoder):
    """CLIP. Its tokens follow GroundNLQ's recipe, so those of ViT-B/32 fit GroundNLQ's weights."""

    model_class = "CLIPModel"
    padding = "longest"
    max_tokens = 30

    def encode_tokens(self, texts: Sequence[str]) -> list[np.ndarray]:
        states, lengths, _ = self._run_text([text.strip(".").strip(" ").strip("?").lower() + "?" for text in texts])
        return [state[1 : length - 1][: self.max_tokens] for state, length in zip(states, lengths, strict=True)]


def _config(source: str) -> dict[str, Any]:
    """A model's config.json. Where it is on the disk, no time goes into importing transformers or asking the hub."""
    if not find_spec("transformers"):
        require("transformers", "video")
    hub = require("huggingface_hub", "video")
    with _about(source):
        if Path(source).exists():
            path = Path(source, "config.json")
            return dict(json.loads(path.read_bytes())) if path.is_file() else {}
        if not isinstance(cached := hub.try_to_load_from_cache(source, "config.json"), str):
            logger.info("Downloading %s from Hugging Face, once", source)
            cached = hub.hf_hub_download(source, "config.json")
        return dict(json.loads(Path(cached).read_bytes()))


@contextmanager
def _about(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # from the hub, safetensors, torch or a tokenizer, with no common base
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{source}: cannot be loaded as a model folder or Hugging Face name: {cause}") from None


@contextmanager
def _loading(source: str) -> Iterator[Any]:
    """The transformers module, silenced for the block. What it raises there is about ``source``."""
    transformers = require("transformers", "video")
    # Otherwise a model without safetensors starts a request to a conversion service.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    log = transformers.logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        with _about(source):
            yield transformers
    finally:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()
