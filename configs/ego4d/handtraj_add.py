# An ablation: each step's hands are added to its video token, in place of cross-attention (Eq. 4).
_base_ = "handtraj.py"

model = dict(neck=dict(fusion="add"))
