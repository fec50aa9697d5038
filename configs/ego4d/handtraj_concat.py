# An ablation: an MLP of each video token and its step's hands, in place of cross-attention (Eq. 4).
_base_ = "handtraj.py"

model = dict(neck=dict(fusion="concat"))
