# The baseline with detected objects, such as OSGNet's, as a stream. A clip may lack its file.
_base_ = "groundnlq.py"

model = dict(
    stream_encoders=dict(objects=dict(type="ObjectEncoder")),
    neck=dict(type="GatedTrajectoryFusion", num_blocks=2),
)
train_dataloader = val_dataloader = test_dataloader = dict(
    dataset=dict(pipeline=[dict(type="ObjectFeatures", allow_missing=True)])
)
