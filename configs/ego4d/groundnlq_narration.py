# Pretraining on narrations: the data root's training split holds them, in GroundNLQ's JSONL.
_base_ = "groundnlq.py"

train_dataloader = dict(
    batch_size=16, batch_sampler=dict(queries_per_clip=4), dataset=dict(pipeline=[dict(type="JitterWindows")])
)
optim_wrapper = dict(optimizer=dict(lr=2e-4))
param_scheduler = [dict(_base_.param_scheduler[0], end=4), dict(_base_.param_scheduler[1], begin=4)]
