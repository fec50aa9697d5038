# QVHighlights: highlight_{train,val,test}_release.jsonl.
# The step applies to features without a meta.json. It is that of Moment-DETR's features.
# Each of their rows is made from one whole step, so it stands for the middle of that step.
dataset = dict(skip_flawed=True, step_sec=2.0, centred_rows=True)
