# The late-fusion model at full size. The commands read the feature widths from the data.
model = dict(
    type="handtraj_plugin.Match",
    backbone=dict(
        type="MatchBackbone",
        video_dim=2304,
        text_dim=512,
        width=384,
        members=4,
        dilations=[1, 3, 9, 27],
    ),
    head=dict(type="MatchHead", max_spans=5),
)
