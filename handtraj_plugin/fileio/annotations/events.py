"""What the labelling tools' exports share: stretches of video with a label each, which become one's own labels."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ...structures import Query
from ..clip_ids import clip_ids
from .entries import Entries, template
from .labels import OwnQueries


class Event(NamedTuple):
    video: str
    text: str
    span_sec: tuple[float, float]
    category: str = ""  # a tier, or a category of behaviours


def event_entries(places: Sequence[tuple[str, Callable[[], list[Event]]]], path: Path) -> Entries:
    """``places`` are like ``Entries``, with any number of events each. Several categories become templates."""
    events: list[tuple[str, Event]] = []
    for place, read in places:
        try:
            events += [(place, event) for event in read() if event.text.strip()]
        except InputError as error:
            yield place, partial(_fail, error)
    own = OwnQueries(clip_ids([event.video for _, event in events], path))
    has_categories = len({event.category for _, event in events}) > 1
    for place, (video, text, span_sec, category) in events:
        yield place, partial(own.query, video, text, span_sec, template=template(category) if has_categories else None)


def _fail(error: InputError) -> Query:
    raise error
