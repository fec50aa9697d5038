# GroundNLQ at full size. The commands read the feature widths from the data.
model = dict(
    type="handtraj_plugin.GroundNLQ",
    backbone=dict(
        type="GroundNLQBackbone",
        video_dim=2304,
        text_dim=512,
        width=384,
        num_heads=4,
        text_blocks=4,
        stem_blocks=4,
        pyramid_blocks=6,
        window=9,
        drop_path=0.1,
    ),
    head=dict(type="SegmentHead", max_spans=5),
)
