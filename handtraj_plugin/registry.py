"""Children of mmengine's registries. From any other scope, write ``type='handtraj_plugin.Name'``."""

import inspect
from collections.abc import Mapping
from numbers import Real
from typing import Any

from mmengine import registry as root
from mmengine.registry import Registry

SCOPE = "handtraj_plugin"


def _child(parent: Registry, *modules: str) -> Registry:
    return Registry(parent.name, parent=parent, scope=SCOPE, locations=[f"{SCOPE}.{module}" for module in modules])


DATASETS = _child(root.DATASETS, "datasets")
DATA_SAMPLERS = _child(root.DATA_SAMPLERS, "datasets")
FUNCTIONS = _child(root.FUNCTIONS, "datasets")
TRANSFORMS = _child(root.TRANSFORMS, "datasets")
MODELS = _child(root.MODELS, "models")
METRICS = _child(root.METRICS, "evaluation.metric")
HOOKS = _child(root.HOOKS, "engine.checkpoint_hooks", "engine.training_hooks")
OPTIM_WRAPPERS = _child(root.OPTIM_WRAPPERS, "engine.optim")
OPTIM_WRAPPER_CONSTRUCTORS = _child(root.OPTIM_WRAPPER_CONSTRUCTORS, "engine.optim")
LOOPS = _child(root.LOOPS, "inference.loops")
TASK_UTILS = _child(root.TASK_UTILS, "inference.post_processors")
VISBACKENDS = _child(root.VISBACKENDS, "engine.trackers")

# Nothing of ours is in these, but mmengine warns about each registry that the default scope lacks.
EVALUATOR = _child(root.EVALUATOR)
LOG_PROCESSORS = _child(root.LOG_PROCESSORS)
MODEL_WRAPPERS = _child(root.MODEL_WRAPPERS)
OPTIMIZERS = _child(root.OPTIMIZERS)
PARAM_SCHEDULERS = _child(root.PARAM_SCHEDULERS)
VISUALIZERS = _child(root.VISUALIZERS)

_ENCODER_FILES = ("clip", "siglip", "vjepa2", "xclip")
ENCODERS = Registry(
    "frozen encoder", scope=SCOPE, locations=[f"{SCOPE}.extractors.encoders.{name}" for name in _ENCODER_FILES]
)


def build(registry: Registry, config: Any, **defaults: Any) -> Any:
    """Build a nested config in our scope, whatever the default scope is. An object already built is returned as is."""
    if not isinstance(config, dict):
        return config
    for name, parameter in parameters_of(registry, config).items():
        if parameter.annotation in (int, float) and name in config and not isinstance(config[name], Real):
            example = f" such as {parameter.default:.4g}" if isinstance(parameter.default, int | float) else ""
            raise ValueError(f"{config['type']}'s {name} must be a number{example}, not {config[name]!r}")
    return registry.build({"_scope_": SCOPE, **defaults, **config})


def parameters_of(registry: Registry, config: Mapping[str, Any]) -> dict[str, inspect.Parameter]:
    """The named options of a config's type, with those that it hands on to its base classes. Empty if it is unknown."""
    with registry.switch_scope_and_registry(config.get("_scope_", SCOPE)) as scoped:
        kind = scoped.get(name) if isinstance(name := config.get("type"), str) else name
    named: dict[str, inspect.Parameter] = {}
    makers: list[Any] = [base.__init__ for base in kind.__mro__] if inspect.isclass(kind) else [kind] * callable(kind)  # type: ignore[misc]
    for maker in makers:
        own = inspect.signature(maker).parameters.values()
        named = {one.name: one for one in own if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)} | named
        if all(one.kind is not one.VAR_KEYWORD for one in own):
            break
    return named
