# The paper's model with gaze as a second stream. Few of Ego4D's videos have gaze, so a clip may lack its file.
_base_ = "handtraj.py"

model = dict(
    stream_encoders=dict(gaze=dict(type="TrajectoryEncoder", num_landmarks=1, in_dim=3, leads=None, enlarge=False))
)
train_dataloader = val_dataloader = test_dataloader = dict(
    dataset=dict(
        data_prefix=dict(gaze="gaze"),
        pipeline=[dict(type="HandLandmark", square=True), dict(type="GazePoint", allow_missing=True)],
    )
)
