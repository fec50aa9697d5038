# The baseline, sized to train from scratch on two cores in minutes.
_base_ = "../ego4d/groundnlq.py"

# The options after the head are what the published model lacks to learn from scratch.
model = dict(
    backbone=dict(width=48, text_blocks=0, stem_blocks=1, pyramid_blocks=3, init_scale=0.1),
    head=dict(init_normaliser=20.0, rank_weight=1.0, max_iou=0.3),
    standardise=True,
    channel_dropout=0.6,
    video_dropout=0.3,
    text_dropout=0.2,
    saliency_weight=3.0,
    prior_width=32,
)
post_processors = [
    dict(type="ZeroShotFallback", zero_shot=dict()),  # for a question unlike those of training
    dict(type="WordsOfOrder"),  # first, last, before and after
    dict(type="CloserLook"),  # more frames around the best zero-shot moments
    dict(type="Confidence"),
]
train_dataloader = dict(
    num_workers=0,
    batch_size=16,
    collate_fn=dict(round_steps=32),
    batch_sampler=dict(
        _delete_=True, type="handtraj_plugin.WholeClipSampler", min_batches=16, max_batches=128, max_steps=2**16
    ),
    dataset=dict(pipeline=[dict(type="RandomTimeWarp", stretch=1.2)]),
)
val_dataloader = test_dataloader = dict(num_workers=0, collate_fn=dict(round_steps=32))
train_cfg = dict(max_epochs=12)
optim_wrapper = dict(optimizer=dict(lr=3e-3, weight_decay=0.5), paramwise_cfg=dict(new_lr_mult=1.0))
