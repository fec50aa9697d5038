# The late-fusion model, sized to train on one core in a minute or two.
_base_ = "../ego4d/match.py"

# Few labels need strong dropout and decay, a memory of each answer, and more weight on the zero-shot prior.
model = dict(
    backbone=dict(width=192, video_dropout=0.5, channel_dropout=0.6, token_weight=0.3),
    head=dict(step_weight=1.5, absent_weight=0.5),  # with CutAnswers, these teach what a pause and a skipped step are
    exemplars=dict(capacity=1024, reach_power=2.0),
    prior_weight=0.7,
)
post_processors = [
    dict(type="ZeroShotFallback", zero_shot=dict()),  # for a question unlike those of training
    dict(type="WordsOfOrder"),  # first, last, before and after
    dict(type="CloserLook"),  # more frames around the best zero-shot moments
    dict(type="Confidence"),
]
train_dataloader = dict(
    num_workers=0,
    batch_sampler=dict(min_batches=8, max_batches=128),
    dataset=dict(pipeline=[*_base_.train_dataloader.dataset.pipeline, dict(type="CutAnswers")]),
)
val_dataloader = test_dataloader = dict(num_workers=0)
optim_wrapper = dict(optimizer=dict(lr=2e-3, weight_decay=0.5))
