# An ablation: the neck does not read the text (Eq. 4), which only the backbone then does.
_base_ = "handtraj.py"

model = dict(neck=dict(reads_text=False))
