"""What the rest of the package must know of the models' options, by their dotted keys in a config."""

import re

from .match.exemplars import Exemplars
from .novelty import NoveltyTest
from .zero_shot.model import ZeroShot

#: They only decide what is made of the network's output, so even an exported model can take new values.
DECODING = re.compile(r"model\.head\.(max_spans|min_score|nms_sigma|max_iou|same_moment|same_span|shift_steps)")
#: No weight depends on these either, so a config may differ from its checkpoint in them.
FREE = re.compile(
    rf"(?!.*(shift_steps|max_iou)){DECODING.pattern}|model\.(fallback(\..*)?|exemplars\.weight|data_preprocessor.*)"
    r"|model\.(.*(video|text)_dim|stream_encoders\.objects\.in_dim)"  # these follow the features
)
#: Parts without weights, which a config can gain or lose to match its checkpoint.
WEIGHTLESS = ("model.exemplars",)
#: By their key, the parts whose options name no type.
UNTYPED = dict(exemplars=Exemplars, fallback=NoveltyTest, zero_shot=ZeroShot)
