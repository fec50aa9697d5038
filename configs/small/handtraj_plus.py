# Our improvements on the paper's model, small.
_base_ = "handtraj.py"

landmarks = dict(type="HandLandmark", samples_per_step=4, max_gap_sec=0.6, square=True)
kinematics = dict(type="HandKinematics")
# Its velocities give the direction, and its gate is told of presence: it needs neither leads nor a key for no hand.
model = dict(
    stream_encoders=dict(
        hands=dict(num_landmarks=2, in_dim=122 + 63 * landmarks["samples_per_step"], leads=None, enlarge=False)
    ),
    neck=dict(gate="step", unseen_key=False, num_blocks=1),
)
train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type="RandomTimeWarp", stretch=1.2),
            landmarks,
            dict(type="RandomHandView"),
            dict(type="DropHands"),
            kinematics,
        ]
    ),
)
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[landmarks, kinematics]))
