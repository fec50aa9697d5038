# GroundNLQ*, whose pyramid attends to the text too.
_base_ = "groundnlq.py"

model = dict(backbone=dict(pyramid_reads_text=True))
