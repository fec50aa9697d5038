# An ablation: one projection for all landmarks (Eq. 1).
_base_ = "handtraj.py"

model = dict(stream_encoders=dict(hands=dict(shared_projection=True)))
