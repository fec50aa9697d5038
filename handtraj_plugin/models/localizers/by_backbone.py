"""The type ``NLQLocalizer``, for configs that leave the choice of the model to its backbone."""

from collections.abc import Mapping
from typing import Any

from ...registry import MODELS, parameters_of
from .composed import ComposedLocalizer
from .groundnlq import GroundNLQ
from .match import Match


def localizer_for(backbone: Mapping[str, Any]) -> type[ComposedLocalizer]:
    return Match if "members" in parameters_of(MODELS, backbone) else GroundNLQ


@MODELS.register_module()
def NLQLocalizer(*, backbone: dict, **options: Any) -> ComposedLocalizer:
    """``Match`` for a ``MatchBackbone``, and otherwise ``GroundNLQ``."""
    return localizer_for(backbone)(backbone=backbone, **options)
