# An ablation: the encoder sees each step alone (Eq. 3).
_base_ = "handtraj.py"

model = dict(stream_encoders=dict(hands=dict(attention="spatial")))
