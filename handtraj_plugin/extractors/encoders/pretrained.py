"""What the encoders from the transformers library share."""

import hashlib
import threading
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...engine.devices import choose_device, half_precision
from ...errors import SetupError, require
from ..ranks import local_rank
from ..threads import core_threads, device_turn
from . import FrozenEncoder
from .files import TOKENIZER, WEIGHTS, about, model_folder, weight_files
from .pixels import Pixels

_LOADING, _TOKENIZING = threading.RLock(), threading.Lock()


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' log and progress bars."""
    log = require("transformers", "video").logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()


class TransformersEncoder(FrozenEncoder):
    """Frames run in 16 bits where that is fast, and text in float32. Any thread may call it."""

    model_class: str
    frame_parts: tuple[str, ...] = ("vision_model", "visual_projection")  # the model's children that read frames

    @cached_property
    def kind(self) -> str:
        """The Hugging Face name; for a folder, which may move or be overwritten, its name and a hash of its weights."""
        folder = Path(self.source)
        if not folder.is_dir():
            return self.source
        digest = hashlib.sha256()
        with about(self.source):
            for path in weight_files(folder):
                digest.update(np.memmap(path, mode="r").data)
        return f"{folder.resolve().name}@{digest.hexdigest()[:12]}"

    @property
    def is_thread_safe(self) -> bool:
        """Not a user's subclass, whose own code may not be."""
        return type(self).__module__.startswith(f"{__package__}.")

    @property
    def runs_on_each_core(self) -> bool:
        return self._device.type == "cpu" and self.is_thread_safe

    def __getstate__(self) -> dict[str, Any]:
        """A worker chooses its GPU, and loads the weights, itself."""
        return {
            name: value for name, value in vars(self).items() if name not in ("_loaded", "_device", "_frames_dtype")
        }

    def can_read(self, text: str) -> bool:
        """Whether its vocabulary has half of the letters. The others become single bytes, or one unknown token."""
        text, tokenizer = unicodedata.normalize("NFKC", text).lower(), self._tokenizer
        with _TOKENIZING:
            ids = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
            known = "".join(tokenizer.decode([token], skip_special_tokens=True) for token in ids)
        return 2 * sum(map(str.isalnum, known)) >= max(1, sum(map(str.isalnum, text)))

    @property
    def _tokenizer(self) -> Any:
        return self._once("tokenizer", lambda: self._pretrained("AutoTokenizer", TOKENIZER))

    def _pixels(self, frames: Sequence[np.ndarray]) -> torch.Tensor:
        return self._once("pixels", lambda: Pixels(self.source))(frames)

    @contextmanager
    def _running(self) -> Iterator[None]:
        with device_turn(self._device), torch.inference_mode():
            yield

    def _once(self, name: str, load: Callable[[], Any], *, to_device: bool = False) -> Any:
        """Threads that ask at the same time wait for one of them to load it. A device's error is not the folder's."""
        loaded = vars(self).setdefault("_loaded", {})
        if name not in loaded:
            with device_turn(self._device), _LOADING:
                if name not in loaded:
                    with about(self.source):
                        part = load()
                    loaded[name] = part.to(self._device) if to_device else part
        return loaded[name]

    @cached_property
    def _device(self) -> torch.device:
        device = choose_device(self.device)
        is_any_gpu = device.type == "cuda" and device.index is None
        return torch.device("cuda", local_rank() % torch.cuda.device_count()) if is_any_gpu else device

    @cached_property
    def _frames_dtype(self) -> torch.dtype:
        """bfloat16, or float16 on a card without it. A CPU without it, and Apple's GPU, stay in float32."""
        return (self._device.type in ("cpu", "cuda") and half_precision(self._device)) or torch.float32

    @property
    def _model(self) -> Any:
        return self._once("model", self._load, to_device=True)

    @property
    def _frames_model(self) -> Any:
        """The model, once its ``frame_parts`` have their precision. Most questions need no frames."""
        model = self._model

        def narrowed() -> Any:
            for name, part in model.named_children():
                if name in self.frame_parts:
                    part.to(self._frames_dtype)
            return model

        return self._once("frames model", narrowed)

    def _load(self) -> Any:
        model, info = self._pretrained(
            self.model_class,
            WEIGHTS,
            dtype=torch.float32,
            attn_implementation="sdpa",  # left to the model's config, this may name code to download
            weights_only=True,
            output_loading_info=True,
        )
        if missing := info["missing_keys"]:
            raise SetupError(f"{self.source}: its weights lack {len(missing)} tensors, such as {min(missing)}")
        return model.eval()

    def _pretrained(self, class_name: str, needs: Sequence[Sequence[str]], **options: Any) -> Any:
        """An object of transformers, loaded from the disk without its log and progress bars."""
        folder, transformers = model_folder(self.source, needs), require("transformers", "video")
        with quietly():
            return getattr(transformers, class_name).from_pretrained(folder, trust_remote_code=False, **options)


class TwoTowerEncoder(TransformersEncoder):
    """A model with a tower for frames and one for text, whose embeddings share a space."""

    padding: str

    def encode_frames(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        pixels = self._pixels(frames)
        with self._running():
            output = self._frames_model.get_image_features(pixels.to(self._device, self._frames_dtype))
            return output.pooler_output.float().cpu().numpy()

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._run_text(texts)[2]

    def _run_text(self, texts: Sequence[str]) -> tuple[np.ndarray, list[int], np.ndarray]:
        """States after the final norm, how many of each text's are not padding, and the texts' embeddings."""
        model, tokenizer = self._model, self._tokenizer
        with _TOKENIZING:
            tokens = tokenizer(
                [text.lower() for text in texts],
                padding=self.padding,
                padding_side="right",
                truncation=True,
                max_length=model.config.text_config.max_position_embeddings,
                return_attention_mask=True,
                return_tensors="pt",
            )

        def run(ids: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
            with self._running():
                # No mask: SigLIP was trained without one, and CLIP's tokens see only those before them.
                output = model.get_text_features(ids.to(self._device))
                return output.last_hidden_state.cpu().numpy(), output.pooler_output.cpu().numpy()

        if self._device.type == "cpu":
            threads, cores = core_threads("text")
            outputs = list(threads.map(run, tokens["input_ids"].chunk(cores)))
        else:
            outputs = [run(tokens["input_ids"])]
        states, embeddings = map(np.concatenate, zip(*outputs, strict=True))
        return states, tokens["attention_mask"].sum(1).tolist(), embeddings
