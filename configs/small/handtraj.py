# The paper's model, small.
_base_ = "groundnlq.py"

model = dict(
    stream_encoders=dict(hands=dict(type="TrajectoryEncoder", width=48, hidden=96)),
    neck=dict(type="GatedTrajectoryFusion", num_blocks=2),
)
landmarks = dict(type="HandLandmark", square=True)
train_dataloader = dict(
    dataset=dict(pipeline=[*_base_.train_dataloader.dataset.pipeline, landmarks, dict(type="RandomHandView")])
)
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[landmarks]))
