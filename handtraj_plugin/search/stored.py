"""A clip of a data root, read as ``handtraj test`` reads it."""

import math
from collections.abc import Mapping
from typing import Any

from ..datasets.nlq_dataset import refuse_unknown_parts
from ..errors import InputError
from ..extractors.encoded_clip import EncodedClip, read_clip
from ..fileio.data_root import DataRoot
from ..fileio.hands import stored_hand_method
from .frozen import FrozenModels


def root_clip(
    root: DataRoot, name: str, dataset: Mapping[str, Any], frozen: FrozenModels, *, with_hands: bool
) -> tuple[EncodedClip, dict[str, Any]]:
    """The clip, if it fits the model, and its streams for ``TrainedModel.encode``. ``dataset`` is the config's."""
    model, step_sec = frozen.model, dataset.get("step_sec", frozen.step_sec)
    if dataset.get("type", "NLQDataset").endswith("NLQDataset"):
        refuse_unknown_parts(root, model.pipeline.transforms if model else ())
    if model and not math.isclose(step_sec, frozen.step_sec, rel_tol=0.01):
        step_sec = frozen.step_sec  # it was trained on features that stated their own
    clip, query = read_clip(root, name, step_sec=step_sec, with_hands=with_hands, ann_file=dataset.get("ann_file"))
    meta, where = clip.meta, root.video.where(name)
    if model:
        model.check(where, video_kind=meta.kind, step_sec=meta.step_sec)
        if not dataset.get("allow_misfit"):
            model.check(where, video_method=meta.extra.get("method", "exact"))
            if model.needs_hands:
                model.check(root.folder("hands"), hand_method=stored_hand_method(root.folder("hands")))
    elif meta.kind != frozen.encoder.kind or not (root.video.meta.step_sec or dataset):
        raise InputError(
            f"{where}: the untrained mode needs features of its own encoder, '{frozen.encoder.kind}', with their step;"
            f" meta.json gives the kind {meta.kind!r} and the step {root.video.meta.step_sec}."
            " Pass the --encoder that made them, or a --checkpoint"
        )
    start_sec = root.joined_video(step_sec, centred=dataset.get("centred_rows", False)).start_sec(query)
    return clip, dict(streams=root.stream_inputs(name), query=query, start_sec=start_sec)
