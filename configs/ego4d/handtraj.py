# The paper's model.
_base_ = "groundnlq.py"

model = dict(
    stream_encoders=dict(
        hands=dict(type="TrajectoryEncoder", width=96, hidden=320, leads=[-1, 1, -3, 3], enlarge=True)
    ),
    neck=dict(type="GatedTrajectoryFusion", num_blocks=2, unseen_key=True),
)
train_dataloader = val_dataloader = test_dataloader = dict(
    dataset=dict(pipeline=[dict(type="HandLandmark", square=True)])
)
