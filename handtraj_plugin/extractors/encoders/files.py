"""A pretrained model's files. What is on the disk is used as it is; only what is missing comes from Hugging Face."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from ...errors import SetupError, require
from ..defaults import REVISIONS

logger = logging.getLogger(__name__)

# What a job needs: a file for one of each group's patterns.
CONFIG = [("config.json",)]
WEIGHTS = [("model*.safetensors", "pytorch_model*.bin")]
PROCESSOR = [("*preprocessor_config.json", "processor_config.json")]
TOKENIZER = [("tokenizer_config.json",), ("tokenizer.json", "*.model", "vocab.*")]
_TIMEOUT_SEC = 10


def model_folder(source: str, needs: Sequence[Sequence[str]]) -> Path:
    """Where the files of a Hugging Face name or a folder are. A name stays at the revision that was first fetched."""
    if Path(source).exists():
        return Path(source)
    hub = require("huggingface_hub", "video")
    with about(source):
        revision = REVISIONS.get(source)
        if isinstance(config := hub.try_to_load_from_cache(source, "config.json", revision=revision), str):
            if _has(folder := Path(config).parent, needs):
                return folder
            revision = folder.name
        return _download(source, revision, only_config=needs == CONFIG)


def model_config(source: str) -> dict[str, Any]:
    """A model's config.json, read without the seconds that importing transformers takes. Empty if there is none."""
    if not find_spec("transformers"):
        require("transformers", "video")
    path = model_folder(source, CONFIG) / "config.json"
    with about(source):
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def weight_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))


def read_weights(folder: Path, prefix: str) -> dict[str, torch.Tensor]:
    """The tensors whose names start with ``prefix``, by the rest of their names. Nothing is unpickled but tensors."""
    weights: dict[str, torch.Tensor] = {}
    for path in weight_files(folder):
        if path.suffix == ".safetensors":
            weights |= require("safetensors.torch", "video").load_file(path)
        else:
            weights |= torch.load(path, "cpu", weights_only=True)
    return {name.removeprefix(prefix): value.float() for name, value in weights.items() if name.startswith(prefix)}


@contextmanager
def about(source: str) -> Iterator[None]:
    """Whatever is raised in the block is a fault of the model ``source``."""
    try:
        yield
    except SetupError:
        raise
    except Exception as error:  # from the hub, safetensors, torch or a tokenizer, with no common base
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(f"{source}: cannot be loaded as a model folder or Hugging Face name: {cause}") from None


def _has(folder: Path, needs: Sequence[Sequence[str]]) -> bool:
    indexes = folder.glob("*.index.json") if WEIGHTS[0] in needs else ()
    shards = [(name,) for index in indexes for name in set(json.loads(index.read_bytes())["weight_map"].values())]
    return all(any(any(folder.glob(pattern)) for pattern in group) for group in [*needs, *shards])


def _download(name: str, revision: str | None, *, only_config: bool) -> Path:
    """All of the model at once, so that no later command needs the network. Its code is never fetched."""
    hub = require("huggingface_hub", "video")
    listed = [file.rfilename for file in hub.model_info(name, revision=revision, timeout=_TIMEOUT_SEC).siblings]
    weights = ["model.safetensors*", "model-*.safetensors"]
    if not any(fnmatch(file, pattern) for file in listed for pattern in weights):
        weights = ["pytorch_model.bin*", "pytorch_model-*.bin"]
    patterns = ["config.json", *weights, "*.model", "vocab.*", "merges.txt", "*token*.json", *PROCESSOR[0]]
    files = [file for pattern in patterns for file in listed if "/" not in file and fnmatch(file, pattern)]
    missing = [
        file
        for file in dict.fromkeys(["config.json"] if only_config else files)
        if not isinstance(hub.try_to_load_from_cache(name, file, revision=revision), str)
    ]
    if missing:
        urls = (hub.hf_hub_url(name, file, revision=revision) for file in missing)
        size = tqdm.format_sizeof(sum(hub.get_hf_file_metadata(url, timeout=_TIMEOUT_SEC).size for url in urls), "B")
        logger.info("Downloading %s%s (%s) from Hugging Face, once", "the config of " * only_config, name, size)
    for file in missing:
        hub.hf_hub_download(name, file, revision=revision)
    return Path(hub.try_to_load_from_cache(name, "config.json", revision=revision)).parent
