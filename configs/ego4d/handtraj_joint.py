# An ablation: one attention over all landmarks of all nearby steps, in place of space and then time (Eq. 2, 3).
_base_ = "handtraj.py"

model = dict(stream_encoders=dict(hands=dict(attention="joint")))
