# An ablation: the text and the hands are added in full, with no gate (Eq. 5).
_base_ = "handtraj.py"

model = dict(neck=dict(gate=None))
