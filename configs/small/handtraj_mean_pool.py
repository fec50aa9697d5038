# An ablation: the mean of a step's landmarks, in place of the learned query (Eq. 2).
_base_ = "handtraj.py"

model = dict(stream_encoders=dict(hands=dict(pooling="mean")))
