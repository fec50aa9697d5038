# A control: each clip gets another clip's hands. A gain that survives this comes from the added parameters.
_base_ = "handtraj_match.py"

train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(shuffle_hands=True))
