"""The one rule that chooses between a trained model's answer and the zero-shot one."""

from ...registry import MODELS, TASK_UTILS, build
from ...structures import Prediction
from ..predictor import Search


@TASK_UTILS.register_module()
class ZeroShotFallback:
    """A question that is out of the model's training distribution gets the zero-shot answer. The scene has no say.

    The model's ``NoveltyTest`` tells which those are, and ``model.fallback`` has its options.

    Args:
        zero_shot: The options of ``ZeroShot``. The post-processors that follow use the same model.
    """

    def __init__(self, *, zero_shot: dict | None = None) -> None:
        if "max_spans" in (zero_shot or {}):
            raise ValueError("a zero-shot answer has as many spans as the model's: set its max_spans")
        self.zero_shot = build(MODELS, {**(zero_shot or {}), "type": "ZeroShot"})

    def __call__(self, prediction: Prediction, search: Search) -> Prediction:
        return search.zero_shot() if prediction.is_new and search.has_zero_shot else prediction
