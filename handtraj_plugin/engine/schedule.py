"""The learning rate of a resumed run."""

import warnings

from mmengine.runner import Runner


def replay_schedule(runner: Runner, checkpoint: dict) -> None:
    """Have a resumed run follow today's config, by stepping its schedulers up to the checkpoint's epoch.

    With the same config that is the stored schedule exactly. With more epochs, another rate or another batch size,
    the stored one would silently stay in force.
    """
    schedulers = runner.param_schedulers or []
    if isinstance(schedulers, dict) or any(getattr(one, "need_val_args", False) for one in schedulers):
        return  # these cannot be replayed
    epochs, per_epoch = checkpoint["meta"]["epoch"], len(runner.train_dataloader)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about stepping before the optimizer has
        for by_epoch in ([False] * per_epoch + [True]) * epochs:
            for scheduler in schedulers:
                if scheduler.by_epoch == by_epoch:
                    scheduler.step()
    checkpoint.pop("param_schedulers", None)
    learnt = {key: value for key, value in checkpoint["optimizer"].items() if key in ("state", "loss_scaler")}
    checkpoint["optimizer"] = runner.optim_wrapper.state_dict() | learnt
    checkpoint["meta"]["iter"] = epochs * per_epoch
