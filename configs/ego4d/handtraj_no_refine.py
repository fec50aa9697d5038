# An ablation: no self-attention after the fusion (Eq. 6).
_base_ = "handtraj.py"

model = dict(neck=dict(refine=False))
