# The paper's recipe, with GroundNLQ's fine-tuning where the paper is silent.
train_cfg = dict(by_epoch=True, max_epochs=10, val_interval=1)
val_cfg = dict(type="handtraj_plugin.PredictorValLoop")
test_cfg = dict(type="handtraj_plugin.PredictorTestLoop")
optim_wrapper = dict(
    type="handtraj_plugin.AsyncOptimWrapper",
    constructor="handtraj_plugin.NLQOptimConstructor",
    optimizer=dict(type="AdamW", lr=5e-5, weight_decay=0.05, fused=True),
    paramwise_cfg=dict(new_lr_mult=2.0),
    clip_grad=dict(max_norm=1.0),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=1e-3, end=2, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", begin=2, eta_min=0.0, convert_to_iter_based=True),  # ends with the last epoch
]
# The weight average, which validation and checkpoints use. Its decay rises to 0.999 over the first 10,000 iterations.
custom_hooks = [dict(type="EMAHook", ema_type="MomentumAnnealingEMA", momentum=0.001, gamma=10)]
