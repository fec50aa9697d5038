"""Where encoded videos are kept between runs."""

from pathlib import Path

from ..fileio.cache_dir import cache_dir

__all__ = ["cache_dir", "video_cache_dir"]


def video_cache_dir() -> Path:
    return cache_dir() / "videos"
