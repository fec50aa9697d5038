# The late-fusion model with hands.
_base_ = "match.py"

landmarks = dict(type="HandLandmark", samples_per_step=4, max_gap_sec=0.6, square=True)
model = dict(
    stream_encoders=dict(
        hands=dict(
            type="TrajectoryEncoder",
            num_landmarks=2,
            in_dim=44,
            width=96,
            hidden=320,
            window=9,
            leads=[-1, 1, 0, 0],
            enlarge=False,
        )
    ),
    neck=dict(type="GatedTrajectoryFusion", num_blocks=1, window=3, gate="step", reads_text=False),
)
train_dataloader = dict(
    dataset=dict(
        pipeline=[
            *_base_.train_dataloader.dataset.pipeline,
            landmarks,
            dict(type="RandomHandView"),
            dict(type="DropHands", prob=0.8, max_share=0.4),
            dict(type="HandSummary"),
        ]
    )
)
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[landmarks, dict(type="HandSummary")]))
