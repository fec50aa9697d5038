# The baseline, sized to train from scratch on two cores in minutes.
_base_ = "../ego4d/groundnlq.py"

model = dict(
    backbone=dict(width=64, text_blocks=1, stem_blocks=1, pyramid_blocks=3, init_scale=0.1),
    head=dict(init_normaliser=20.0),
)
post_processors = [
    dict(type="ZeroShotFallback", zero_shot=dict()),  # for a question unlike those of training
    dict(type="WordsOfOrder"),  # first, last, before and after
    dict(type="CloserLook"),  # more frames around the best zero-shot moments
    dict(type="Confidence"),
]
train_dataloader = dict(
    num_workers=0,
    batch_size=8,
    collate_fn=dict(round_steps=32),
    batch_sampler=dict(queries_per_clip=4),
    dataset=dict(pipeline=[dict(type="RandomTimeWarp")]),
)
val_dataloader = test_dataloader = dict(num_workers=0, collate_fn=dict(round_steps=32))
train_cfg = dict(max_epochs=30)
optim_wrapper = dict(optimizer=dict(lr=2e-3), paramwise_cfg=dict(new_lr_mult=1.0))
