# The baseline, small, with detected objects as a stream. A clip may lack its file.
_base_ = "groundnlq.py"

model = dict(
    stream_encoders=dict(objects=dict(type="ObjectEncoder", width=128)),
    neck=dict(type="GatedTrajectoryFusion", num_blocks=1),
)
objects = dict(type="ObjectFeatures", allow_missing=True)
train_dataloader = dict(dataset=dict(pipeline=[*_base_.train_dataloader.dataset.pipeline, objects]))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[objects]))
