# Our improvements on the paper's model.
_base_ = "handtraj.py"

landmarks = dict(type="HandLandmark", samples_per_step=4, max_gap_sec=0.6, square=True)
kinematics = dict(type="HandKinematics")
# Its velocities give the direction, and its gate is told of presence: it needs neither leads nor a key for no hand.
model = dict(
    stream_encoders=dict(
        hands=dict(num_landmarks=2, in_dim=122 + 63 * landmarks["samples_per_step"], leads=None, enlarge=False)
    ),
    neck=dict(gate="step", unseen_key=False),
    head=dict(rank_weight=1.0, max_iou=0.3),
    # As in small/, but made to begin with GroundNLQ's pretrained answers. From scratch, set standardise=True too.
    saliency_weight=3.0,
    saliency_start=0.0,
    prior_width=32,
    text_dropout=0.2,
)
train_dataloader = dict(
    dataset=dict(pipeline=[landmarks, dict(type="RandomHandView"), dict(type="DropHands"), kinematics])
)
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[landmarks, kinematics]))
