# The paper's model, small.
_base_ = "groundnlq.py"

model = dict(
    stream_encoders=dict(hands=dict(type="TrajectoryEncoder", width=64, hidden=128)),
    neck=dict(type="GatedTrajectoryFusion", num_blocks=2),
)
train_dataloader = dict(dataset=dict(pipeline=[dict(type="RandomTimeWarp"), dict(type="HandLandmark")]))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[dict(type="HandLandmark")]))
