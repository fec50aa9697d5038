"""When a video was recorded, by its tags."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

# Apple's own tag survives trimming and sharing, which reset ``creation_time``. The last is MXF's only date.
_TAGS = ("com.apple.quicktime.creationdate", "creation_time", "date", "modification_date")
_STAMP = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.\d+)? ?(Z|[+-]\d\d:?\d\d)?")
_UNSET_YEAR = 1970  # a writer without a clock leaves its format's epoch, 1904 or 1970


def recording_time(tags: Mapping[str, str]) -> datetime | None:
    """A time without a zone is taken as UTC, so that any two can be compared."""
    tags = {name.lower(): value for name, value in tags.items()}
    for stamp in filter(None, (_STAMP.fullmatch(tags.get(name, "").strip()) for name in _TAGS)):
        with suppress(ValueError):
            time = datetime.strptime(f"{stamp[1]} {stamp[2]}{stamp[3] or 'Z'}", "%Y-%m-%d %H:%M:%S%z")
            if time.year > _UNSET_YEAR:
                return time
    return None
