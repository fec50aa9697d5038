# The paper's model.
_base_ = "groundnlq.py"

model = dict(
    stream_encoders=dict(hands=dict(type="TrajectoryEncoder", width=96, hidden=320)),
    neck=dict(type="GatedTrajectoryFusion", num_blocks=2),
)
train_dataloader = val_dataloader = test_dataloader = dict(
    dataset=dict(pipeline=[dict(type="HandLandmark", square=True)])
)
