# The paper's model, small.
_base_ = "groundnlq.py"

model = dict(
    stream_encoders=dict(hands=dict(type="TrajectoryEncoder", width=64, hidden=128, leads=[-1, 1, 0, 0], enlarge=True)),
    neck=dict(type="GatedTrajectoryFusion", num_blocks=2, unseen_key=True),
)
train_dataloader = dict(dataset=dict(pipeline=[dict(type="RandomTimeWarp"), dict(type="HandLandmark", square=True)]))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[dict(type="HandLandmark", square=True)]))
