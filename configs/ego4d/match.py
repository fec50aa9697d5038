# Video and text meet in one product, so a further question costs almost nothing.
# These are common settings for many labels. Stronger dropout did no better on QVHighlights; Ego4D is unmeasured.
_base_ = [
    "../_base_/models/match.py",
    "../_base_/datasets/data_root.py",
    "../_base_/schedule.py",
    "../_base_/runtime.py",
]

model = dict(prior_width=32)  # it has work only where frames and text share a space
post_processors = [dict(type="Confidence")]  # which changes no span
train_dataloader = dict(
    batch_size=32,  # at most: a batch is one clip's queries
    collate_fn=dict(round_steps=32),
    batch_sampler=dict(_delete_=True, type="handtraj_plugin.WholeClipSampler"),
    dataset=dict(pipeline=[dict(type="RandomTimeWarp", crop=0.5, stretch=1.5)]),
)
train_cfg = dict(max_epochs=30, val_interval=10)
optim_wrapper = dict(optimizer=dict(lr=1e-3, weight_decay=0.05), paramwise_cfg=dict(new_lr_mult=1.0))
custom_hooks = []  # no weight average: the rate ends at zero
