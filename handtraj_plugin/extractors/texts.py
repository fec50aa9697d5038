"""Filling a folder with questions' features."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from tqdm import tqdm

from ..fileio.features import FeatureStore
from ..fileio.overwrite import require_writable
from .provenance import claim, is_finished, provenance
from .questions import as_description
from .ranks import own_share

if TYPE_CHECKING:
    from .encoders import FrozenEncoder

_BATCH_TEXTS = 32


def store_questions(store: FeatureStore, texts: Mapping[str, str], encoder: "FrozenEncoder") -> int:
    """Write this rank's share of ``texts``, which are by id. Returns how many were new or had changed.

    meta.json says ``embeddings`` only while every question has one, whichever rank ends last or is killed.
    """
    claim(store, encoder.kind)

    def made_by(text: str, *, embedded: bool) -> str:
        return provenance(text=text, kind=encoder.kind, **({"embedded": as_description(text)} if embedded else {}))

    def is_stored(uid: str, *, embedded: bool) -> bool:
        return is_finished(store.path / f"{uid}.npz", made_by(texts[uid], embedded=embedded))

    can_embed = cache(lambda: encoder.encode_questions([next(iter(texts.values()))])[1] is not None)
    pending = defaultdict(list)
    for uid in own_share(sorted(texts)):
        if not (is_stored(uid, embedded=True) or (is_stored(uid, embedded=False) and not can_embed())):
            pending[texts[uid]].append(uid)
    if pending:
        require_writable(store.path, folder=True)
        _note_embeddings(store, False)
    distinct = sorted(pending, key=len)
    for start in tqdm(range(0, len(distinct), _BATCH_TEXTS), unit="batch", leave=False, disable=None):
        batch = distinct[start : start + _BATCH_TEXTS]
        tokens, embeddings = encoder.encode_questions(batch)
        for row, text in enumerate(batch):
            notes = {} if embeddings is None else {"embedding": embeddings[row]}
            for uid in pending[text]:
                store.write(uid, tokens[row], recipe=made_by(text, embedded=bool(notes)), **notes)
    if all(is_stored(uid, embedded=True) for uid in texts):
        _note_embeddings(store, True)
    return sum(map(len, pending.values()))


def _note_embeddings(store: FeatureStore, is_complete: bool) -> None:
    meta = FeatureStore(store.path, "text").meta  # read again: another rank may have written it
    if bool(meta.extra.get("embeddings")) != is_complete:
        store.write_meta(replace(meta, extra=meta.extra | {"embeddings": is_complete}))
