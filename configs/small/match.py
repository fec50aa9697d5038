# The late-fusion model, sized to train on one core in a minute or two.
_base_ = "../ego4d/match.py"

model = dict(backbone=dict(width=192))
train_dataloader = val_dataloader = test_dataloader = dict(num_workers=0)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
