"""Experiment trackers."""

import re
from typing import Any

from mmengine import visualization

from ..registry import VISBACKENDS


def _accepted(name: str) -> str:
    return re.sub(r"[^\w.\- /]", "_", name.replace("@", "_at_"))


@VISBACKENDS.register_module()
class MLflowVisBackend(visualization.MLflowVisBackend):
    """mmengine's, with names that MLflow accepts: ``nlq/R1@0.3`` is logged as ``nlq/R1_at_0.3``."""

    def add_scalar(self, name: str, *args: Any, **kwargs: Any) -> None:
        super().add_scalar(_accepted(name), *args, **kwargs)

    def add_scalars(self, scalar_dict: dict, *args: Any, **kwargs: Any) -> None:
        super().add_scalars({_accepted(name): value for name, value in scalar_dict.items()}, *args, **kwargs)
