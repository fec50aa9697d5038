"""ELAN's own documents, each about one video, through pympi."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import ElementTree, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring
from pympi.Elan import Eaf, to_string

from ...errors import InputError
from ...structures.segments import Segmentation
from ..arrays import reading
from ..clip_ids import clip_name
from ..tables import read_text
from .elan import SPLIT_NAMES
from .entries import Entries
from .events import Event, event_entries
from .forms import AnnotationFile

SUFFIX = ".eaf"
_TIER = "steps"  # also the name of its type and of its vocabulary
_NO_LANGUAGE = "und"
_SCHEMA = "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_Places = Iterator[tuple[str, Callable[[], list[Event]]]]


def read(file: AnnotationFile) -> Entries | None:
    if not (file.head.startswith("<") and "<ANNOTATION_DOCUMENT" in file.text):
        return None
    return event_entries(list(_places(_parse(file.text), file.path)), file.path)


def documents_in(folder: Path) -> list[Path]:
    """Those in the folder and below it, without hidden ones."""
    return [path for path in sorted(folder.rglob("[!.]*")) if path.suffix.lower() == SUFFIX and path.is_file()]


def read_folder(folder: Path) -> Entries:
    """The documents of a folder, as one file."""
    if not (paths := documents_in(folder)):
        raise InputError(f"is a folder without {SUFFIX} files; give a file of labels")
    places = []
    for path in paths:
        with reading(name := path.relative_to(folder)):
            places += [(f"{name}, {place}", events) for place, events in _places(_parse(read_text(path)), path)]
    return event_entries(places, folder)


def _parse(text: str) -> Eaf:
    """pympi reads only files, with a parser that expands entities. So it gets a copy of what defusedxml has read."""
    try:
        root = fromstring(text.lstrip(), forbid_dtd=True)
    except DefusedXmlException:
        raise InputError("has a DOCTYPE, which ELAN never writes and which is not read; save it with ELAN") from None
    except ParseError as error:
        raise InputError(f"is not valid XML, or is cut off: {error}") from None
    root.attrib.setdefault(_SCHEMA, "")
    root[:] = [part for part in root if part.tag in ("HEADER", "TIME_ORDER", "TIER")]
    with tempfile.TemporaryDirectory() as scratch:
        ElementTree(root).write(copy := Path(scratch, "copy.eaf"), encoding="utf-8")
        try:
            return Eaf(copy, suppress_version_warning=True)
        except (LookupError, ValueError) as error:
            raise InputError(f"is not a whole document of ELAN's: it lacks or misspells {error}") from None


def _places(document: Eaf, path: Path) -> _Places:
    video, offset_ms = _video(document, path)
    for tier, (aligned, referring, *_) in document.tiers.items():
        _interpolate(document.timeslots, dict(fields[:2] for fields in aligned.values()))
        texts = {name: fields[2] for name, fields in aligned.items()}
        texts |= {name: fields[1] for name, fields in referring.items()}
        for name, text in texts.items():
            if text.strip():
                yield f"tier '{tier}', annotation {name}", partial(_events, document, name, text, video, offset_ms)


def _interpolate(times_ms: dict[str, float | None], following: dict[str, str]) -> None:
    """The parts of a subdivided annotation need no times of their own. As in ELAN, they then share its time evenly."""
    for first in list(following):
        if (start_ms := times_ms.get(first)) is None:
            continue
        slots = [following.pop(first, "")]
        while times_ms.get(slots[-1]) is None and slots[-1] in following:
            slots.append(following.pop(slots[-1]))
        if (end_ms := times_ms.get(slots[-1])) is not None:
            for place, slot in enumerate(slots[:-1], 1):
                times_ms[slot] = round(start_ms + (end_ms - start_ms) * place / len(slots))


def _video(document: Eaf, path: Path) -> tuple[str, int]:
    """The first linked video, or the document's namesake; and the time in it at which the document starts."""
    for media in document.media_descriptors:
        url = unquote(media.get("MEDIA_URL") or media.get("RELATIVE_MEDIA_URL", ""))
        if clip_name(url) != re.split(r"[/\\]", url)[-1]:
            return url.removeprefix("file:"), int(media.get("TIME_ORIGIN", 0))
    if path.stem.lower() in SPLIT_NAMES or not path.suffix:
        raise InputError("does not say which video it is about; link the video in ELAN, under 'Edit > Linked Files'")
    return path.stem, 0


def _events(document: Eaf, name: str, text: str, video: str, offset_ms: int) -> list[Event]:
    """An annotation that refers to another has that one's times."""
    tier = document.annotations[name]
    for _ in document.tiers:  # a chain of references has at most one link in each
        aligned, referring, *_ = document.tiers.get(document.annotations.get(name), ({}, {}))
        if name not in referring:
            break
        name = referring[name][0]
    times_ms = [document.timeslots.get(slot) for slot in aligned.get(name, (None, None))[:2]]
    if None in times_ms:
        raise InputError(f"'{text}' has no times of its own; align it in ELAN")
    start_sec, end_sec = ((time_ms + offset_ms) / 1000 for time_ms in times_ms)
    return [Event(video, text, (start_sec, end_sec), tier)]


def document_text(found: Segmentation, video: Path, path: Path) -> str:
    """One tier, whose vocabulary offers every step. The link to ``video`` survives moving it along with ``path``."""
    document = Eaf(author="handtraj_plugin")
    document.remove_tier("default")
    mime = "video/mp4" if video.suffix.lower() == ".mp4" else "video/*"
    document.add_linked_file(f"file:///{video.absolute().as_posix().lstrip('/')}", _relative(video, path), mime)
    document.add_language(_NO_LANGUAGE)
    document.add_controlled_vocabulary(_TIER)
    for number, step in enumerate(dict.fromkeys(step for _, step, _ in found.rows())):
        document.add_cv_entry(_TIER, f"step{number}", [(step, _NO_LANGUAGE, None)])
    kind = dict(LINGUISTIC_TYPE_ID=_TIER, TIME_ALIGNABLE="true", CONTROLLED_VOCABULARY_REF=_TIER)
    document.add_linguistic_type(_TIER, param_dict=kind)
    document.add_tier(_TIER, ling=_TIER)
    for step, start_sec, end_sec, _ in found.segments:
        document.add_annotation(_TIER, round(1000 * start_sec), round(1000 * end_sec), step)
    document.properties = [("lastUsedAnnotationId", document.maxaid)]
    if _NOT_IN_XML.search(text := to_string(document)):
        raise InputError("a step or a video's name has characters that XML cannot hold")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}'


def _relative(video: Path, document: Path) -> str | None:
    if video.absolute().drive != document.absolute().drive:
        return None
    relative = Path(os.path.relpath(video, document.parent)).as_posix()
    return relative if relative.startswith("../") else f"./{relative}"
