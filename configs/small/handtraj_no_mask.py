# An ablation: undetected landmarks and steps enter as zeros, and are not masked (Eq. 2, 3).
_base_ = "handtraj.py"

model = dict(stream_encoders=dict(hands=dict(mask_undetected=False)))
