"""Experiment trackers."""

import os
import re
from typing import Any

from mmengine import visualization
from mmengine.config import Config

from ..registry import VISBACKENDS


def _accepted(name: str) -> str:
    return re.sub(r"[^\w.\- /]", "_", name.replace("@", "_at_"))


@VISBACKENDS.register_module()
class MLflowVisBackend(visualization.MLflowVisBackend):
    """mmengine's, with names that MLflow accepts: ``nlq/R1@0.3`` is logged as ``nlq/R1_at_0.3``."""

    def _init_env(self) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        self._tracking_uri: str | None = self._tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        if not self._tracking_uri:  # mmengine then logs to files in the work folder, which MLflow does only on request
            os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")
        super()._init_env()

    def close(self) -> None:
        if hasattr(self, "_mlflow") and self._mlflow.active_run():  # or closing again would begin an empty run
            super().close()

    def add_scalar(self, name: str, *args: Any, **kwargs: Any) -> None:
        super().add_scalar(_accepted(name), *args, **kwargs)

    def add_scalars(self, scalar_dict: dict, *args: Any, **kwargs: Any) -> None:
        super().add_scalars({_accepted(name): value for name, value in scalar_dict.items()}, *args, **kwargs)


@VISBACKENDS.register_module()
class WandbVisBackend(visualization.WandbVisBackend):
    """mmengine's, which would also upload the current folder's Python files. This sends no code, and no git diff."""

    def _init_env(self) -> None:
        self._init_kwargs: dict[str, Any] = {"save_code": False, **(self._init_kwargs or {})}
        super()._init_env()

    def add_config(self, config: Config, **_: Any) -> None:
        settings = self.experiment.config
        settings.update(config.to_dict(), allow_val_change=self._init_kwargs.get("allow_val_change", False))
