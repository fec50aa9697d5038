# GroundNLQ's own step, shift and targets: its checkpoints give its answers.
_base_ = "groundnlq.py"

model = dict(head=dict(shift_steps=0.5, at_least_one=False))
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(step_sec=16.043 / 30))
