"""Where the hand model, encoded videos and unpacked features are kept between runs."""

import os
from pathlib import Path


def cache_dir() -> Path:
    """``$HANDTRAJ_CACHE``, or else ``handtraj`` in the user's cache folder. Anything in it may be deleted."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("HANDTRAJ_CACHE") or user_cache / "handtraj")


def video_cache_dir() -> Path:
    return cache_dir() / "videos"
