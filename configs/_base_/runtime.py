default_scope = "handtraj_plugin"
default_hooks = dict(
    runtime_info=dict(type="handtraj_plugin.AsyncRuntimeInfoHook"),
    logger=dict(type="LoggerHook", interval=50),
    checkpoint=dict(type="handtraj_plugin.AtomicCheckpointHook", save_best="nlq/R1@0.3"),
    load=dict(type="handtraj_plugin.CheckedLoadHook", reset_heads=False),
    seed=dict(type="handtraj_plugin.EpochSeedHook"),
    finite=dict(type="handtraj_plugin.FiniteLossHook"),
)
log_processor = dict(window_size=50, mean_pattern=r".*(loss|time|grad_norm|gate_).*")
visualizer = dict(type="Visualizer", vis_backends=[dict(type="LocalVisBackend")])  # or Tensorboard, MLflow, Wandb
env_cfg = dict(dist_cfg=dict(backend="nccl"))  # gloo is used where there is no GPU
randomness = dict(seed=0)
