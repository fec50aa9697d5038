# Loaders for a data root. The commands take the root from --data-root.
_dataset = dict(type="handtraj_plugin.NLQDataset", data_root="data", step_sec=16 / 30, pipeline=[])
_loader = dict(num_workers=2, collate_fn=dict(type="handtraj_plugin.nlq_collate"))

train_dataloader = dict(
    _loader,
    dataset=dict(_dataset, split="train"),
    batch_size=2,  # queries, on each device
    sampler=dict(type="DefaultSampler", shuffle=True),
    batch_sampler=dict(type="handtraj_plugin.ClipBatchSampler", queries_per_clip=1),
)
val_dataloader = dict(
    _loader,
    dataset=dict(_dataset, split="val", test_mode=True),
    batch_size=64,  # at most: a batch is one clip's queries
    sampler=dict(type="DefaultSampler", shuffle=False, round_up=False),
    batch_sampler=dict(type="handtraj_plugin.ClipBatchSampler"),
)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(type="handtraj_plugin.NLQMetric")
del _dataset, _loader
