"""Filling the cache with a folder's videos."""

from typing import NamedTuple

from ..fileio.folders import video_cache_dir
from ..fileio.overwrite import require_writable
from ..inference.inferencer import NLQInferencer
from ..inference.library import Paths, progress_bar


class Indexed(NamedTuple):
    encoded: list[str]
    unchanged: list[str]
    failed: dict[str, str]  # by name, the cause


def index(videos: Paths, inferencer: NLQInferencer | None = None, *, hands: bool = False) -> Indexed:
    """Encode what is new or changed, for ``inferencer`` or else the untrained mode. Bad files are skipped."""
    library = (inferencer or NLQInferencer()).library(videos)
    library.require_videos()
    require_writable(video_cache_dir(), folder=True)
    with progress_bar() as progress:
        encoded = library.index(progress, hands, keep=False)
    others = {*encoded, *library.failed}
    return Indexed(encoded, [name for name in library.videos if name not in others], library.failed)
