"""When videos were recorded, by their tags and their names."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta, timezone

# Apple's own tag survives trimming and sharing, which reset ``creation_time``. The last is MXF's only date.
_TAGS = ("com.apple.quicktime.creationdate", "creation_time", "date", "modification_date")
_STAMP = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.\d+)? ?(Z|[+-]\d\d:?\d\d)?")
_UNSET_YEAR = 1970  # a writer without a clock leaves its format's epoch, 1904 or 1970
_LOCAL = "local"  # the name of a zone that a camera has stated, which UTC seldom is
_GOPRO_IN_UTC = re.compile(r"H(2[2-9]|[3-9]\d)\.")  # the firmware of the HERO11, H22, and of later ones
# GH020007 is chapter 2 of recording 7. Older cameras follow GOPR0007 with GP010007.
_GOPRO_NAME = re.compile(r"\bG(?:[HXSP](?P<chapter>\d\d)|OPR)(?P<recording>\d{4})(?!\d)", re.IGNORECASE)


def recording_time(tags: Mapping[str, str]) -> datetime | None:
    """It has no zone if it is the time of day on a camera that knows none: a GoPro writes that, and calls it UTC."""
    tags = {name.lower(): value for name, value in tags.items()}
    is_zoneless = "GoPro" in tags.get("handler_name", "") and not _GOPRO_IN_UTC.match(tags.get("firmware", ""))
    for stamp in filter(None, (_STAMP.fullmatch(tags.get(name, "").strip()) for name in _TAGS)):
        with suppress(ValueError):
            time = datetime.strptime(f"{stamp[1]} {stamp[2]}{stamp[3] or 'Z'}", "%Y-%m-%d %H:%M:%S%z")
            if time.year <= _UNSET_YEAR:
                continue
            if stamp[3] not in (None, "Z"):
                return time.replace(tzinfo=timezone(time.utcoffset() or timedelta(0), _LOCAL))
            return time.replace(tzinfo=None) if is_zoneless else time
    return None


def starts_sec(times: Mapping[str, datetime | None], durations_sec: Mapping[str, float]) -> dict[str, float]:
    """When each video begins on one clock, from its ``recording_time`` and its length, all by the video's path.

    One that has no time follows the video before it by name. So does one with the same time as that video, since
    cameras give all chapters of a recording one time.
    """
    zoned = [time for time in times.values() if time and time.tzname() == _LOCAL]
    starts: dict[str, float] = {}
    ends: dict[datetime | None, float] = {}
    time = None
    for name in sorted(times, key=_name_order):
        time = times[name] or time
        starts[name] = ends.get(time, _timestamp(time, zoned) if time else 0.0)
        ends[time] = starts[name] + durations_sec[name]
    return starts


def _timestamp(time: datetime, zoned: list[datetime]) -> float:
    """A time without a zone is in that of the nearest recording that states one, or else in this computer's."""
    if time.tzinfo is None and zoned:
        nearest = min(zoned, key=lambda other: abs(other.replace(tzinfo=None) - time))
        return time.replace(tzinfo=nearest.tzinfo).timestamp()
    return time.timestamp()


def _name_order(name: str) -> list[str | int]:
    """``clip2`` comes before ``clip10``, and a GoPro's recording with all its chapters before the next."""
    name = _GOPRO_NAME.sub(lambda found: f"G{found['recording']}-{found['chapter'] or 0}", name)
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name.casefold()))]
