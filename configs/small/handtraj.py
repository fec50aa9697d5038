# The paper's model, small.
_base_ = "groundnlq.py"

model = dict(
    stream_encoders=dict(hands=dict(type="TrajectoryEncoder", width=64, hidden=128)),
    neck=dict(type="GatedTrajectoryFusion", num_blocks=2),
    head=dict(rank_weight=1.0),  # from scratch, the focal loss alone takes most of the epochs to find the hands
)
optim_wrapper = dict(optimizer=dict(lr=1e-3))  # at 4e-3 the hand branch learns nothing
landmarks = dict(type="HandLandmark", square=True)
train_dataloader = dict(
    batch_size=4,
    dataset=dict(pipeline=[dict(type="RandomTimeWarp", crop=1.0, stretch=1.2), landmarks, dict(type="RandomHandView")]),
)
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[landmarks]))
