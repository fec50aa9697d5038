# An ablation: each gate is one learned number, whatever the clip (Eq. 5).
_base_ = "handtraj.py"

model = dict(neck=dict(gate="constant"))
