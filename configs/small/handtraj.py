# The paper's model, small.
_base_ = "groundnlq.py"

model = dict(
    stream_encoders=dict(
        hands=dict(type="TrajectoryEncoder", width=64, hidden=128, leads=[-1, 1, -3, 3], enlarge=True)
    ),
    neck=dict(type="GatedTrajectoryFusion", num_blocks=2, unseen_key=True),
)
optim_wrapper = dict(optimizer=dict(lr=1.5e-3))  # at 4e-3 the hand branch learns nothing
train_dataloader = dict(
    batch_size=4, dataset=dict(pipeline=[dict(type="RandomTimeWarp"), dict(type="HandLandmark", square=True)])
)
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[dict(type="HandLandmark", square=True)]))
