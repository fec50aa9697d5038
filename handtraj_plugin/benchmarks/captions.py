"""The JSON that ActivityNet Captions and TACoS share: for each video, its sentences and their times."""

from collections.abc import Iterator
from typing import Any

from ..errors import InputError
from ..fileio.tables import member


def captioned(content: dict[str, Any]) -> list[dict[str, Any]]:
    return [video for video in content.values() if isinstance(video, dict) and "sentences" in video]


def in_frames(content: dict[str, Any]) -> bool:
    videos = captioned(content)
    return any("num_frames" in video or "fps" in video for video in videos) and not any(map(_in_seconds, videos))


def _in_seconds(video: dict[str, Any]) -> bool:
    """Copies of other benchmarks state a frame rate too, beside a duration that their times keep to."""
    try:
        return bool(max(end for _, end in video["timestamps"]) < 2 * video["duration"])
    except (KeyError, TypeError, ValueError):
        return False


def captions(content: dict[str, Any]) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Each sentence's video and index, and the video's entry with that ``sentence`` and its ``timestamp`` added."""
    for name, video in content.items():
        try:
            sentences = member(video, "sentences", list)
            times = member(video, "timestamps", list) if video.get("timestamps") else [None] * len(sentences)
            if len(times) != len(sentences):
                raise InputError(f"has {len(times)} timestamps for {len(sentences)} sentences")
        except InputError as error:
            raise InputError(f"video {name}: {error}") from None
        for index, (sentence, timestamp) in enumerate(zip(sentences, times, strict=True)):
            yield name, index, video | {"sentence": sentence, "timestamp": timestamp}
