# The paper's model, small, with gaze as a second stream. A clip may lack its gaze file.
_base_ = "handtraj.py"

model = dict(
    stream_encoders=dict(
        gaze=dict(type="TrajectoryEncoder", num_landmarks=1, in_dim=3, leads=None, enlarge=False, width=32, hidden=64)
    )
)
gaze = dict(type="GazePoint", allow_missing=True)
train_dataloader = dict(
    dataset=dict(data_prefix=dict(gaze="gaze"), pipeline=[*_base_.train_dataloader.dataset.pipeline, gaze])
)
val_dataloader = test_dataloader = dict(dataset=dict(data_prefix=dict(gaze="gaze"), pipeline=[_base_.landmarks, gaze]))
