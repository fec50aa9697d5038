# The model without weights: what `ask` answers without a checkpoint, and what `test --untrained` scores.
_base_ = ["_base_/datasets/data_root.py", "_base_/runtime.py"]

model = dict(type="handtraj_plugin.ZeroShot")
post_processors = [dict(type="WordsOfOrder"), dict(type="CloserLook"), dict(type="Confidence")]

train_dataloader = val_dataloader = val_evaluator = None
test_dataloader = dict(num_workers=0)
test_cfg = dict(type="handtraj_plugin.PredictorTestLoop")
