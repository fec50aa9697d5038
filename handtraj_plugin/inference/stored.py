"""A clip of a data root, read as ``handtraj test`` reads it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from unicodedata import normalize

from ..datasets.nlq_dataset import refuse_unknown_parts
from ..errors import InputError
from ..extractors.naming import clip_videos
from ..fileio.annotations import read_annotations
from ..fileio.annotations.entries import tidy
from ..fileio.data_root import SPLITS, DataRoot
from ..fileio.hands import stored_hand_method
from ..structures import Clip, Query, TimeGrid
from ..video.reader import recorded_at
from .predictor import Predictor


def root_clip(root: DataRoot, name: str, dataset: Mapping[str, Any], predictor: Predictor, *, with_hands: bool) -> Clip:
    """The clip, if it fits the model. ``dataset`` is the config's. The clip needs neither labels nor a hands file."""
    extractors = predictor.extractors
    assert extractors is not None
    needs, step_sec = extractors.needs, dataset.get("step_sec", extractors.step_sec)
    if dataset.get("type", "NLQDataset").endswith("NLQDataset"):
        refuse_unknown_parts(root, predictor.pipeline.transforms)
    if needs and not math.isclose(step_sec, extractors.step_sec, rel_tol=0.01):
        step_sec = extractors.step_sec  # it was trained on features that stated their own

    query = _any_query(root, name, dataset.get("ann_file"))  # for the clip's place in its video
    joined = root.joined_video(step_sec, centred=dataset.get("centred_rows", False))
    features, kind, where = joined.read(query), joined.meta.kind, root.video.where(name)
    method = joined.meta.extra.get("method", "exact")
    if needs:
        needs.check(where, video_kind=kind, step_sec=joined.step_sec)
        if not dataset.get("allow_misfit"):
            needs.check(where, video_method=method)
            if needs.hands:
                needs.check(root.folder("hands"), hand_method=stored_hand_method(root.folder("hands")))
    elif kind != extractors.encoder.kind:
        raise InputError(
            f"{where}: the untrained mode needs features of its own encoder, '{extractors.encoder.kind}';"
            f" meta.json gives the kind {kind!r}. Pass the --encoder that made them, or a --checkpoint"
        )

    video, time = clip_videos(root, [name]).get(name), None
    with suppress(InputError):
        time = recorded_at(video) if video else None
    grid = TimeGrid(len(features), joined.step_sec, joined.start_sec(query))
    return Clip(
        name,
        features,
        grid,
        query.duration_sec or grid.duration_sec,
        kind,
        method,
        hands=root.read_hands(name) if with_hands and root.hands_path(name).is_file() else None,
        video=video,
        recorded_at=time,
        streams=root.stream_inputs(name) | dict(queries=[query]),
    )


def stored_steps(root: DataRoot, steps: Sequence[str], predictor: Predictor) -> list[Query]:
    """Those of the steps that the root's annotations have, with their stored features, if these fit the model."""
    needs = predictor.extractors and predictor.extractors.needs
    found: dict[str, Query] = {}
    if not needs or not root.folder("text").exists() or root.text.meta.kind != needs.features["text_kind"]:
        return []
    meta, wanted = root.text.meta, set(steps)
    shares_space = meta.kind is not None and meta.kind == needs.features["video_kind"] and meta.extra.get("embeddings")
    for query in _all_queries(root):
        if (text := tidy(query.text)) in wanted and text not in found:
            with suppress(InputError):  # it was labelled after the text was extracted
                tokens = root.text.read(query.uid)
                embedding = root.text.embedding(query.uid) if shares_space else None
                ids: dict[str, Any] = dict(clip_uid="", annotation_uid="question", query_idx=0)
                found[text] = Query(**ids, text=text, tokens=tokens, embedding=embedding)
    if found:
        needs.check(root.text.path, text_dim=tokens.shape[1])
    return list(found.values())


def _all_queries(root: DataRoot, ann_file: str | Path | None = None) -> Iterator[Query]:
    for split, named in [("val", ann_file)] * bool(ann_file) + [(split, None) for split in reversed(SPLITS)]:
        with suppress(InputError):
            yield from read_annotations(root.annotations(split, named), lambda fault: None)


def _any_query(root: DataRoot, clip_uid: str, ann_file: str | Path | None) -> Query:
    for query in _all_queries(root, ann_file):
        if normalize("NFC", query.clip_uid) == normalize("NFC", clip_uid):
            return query
    return Query(clip_uid=clip_uid, annotation_uid=clip_uid, query_idx=0, text="")
