# QVHighlights: highlight_{train,val,test}_release.jsonl.
# The step applies to features without a meta.json. It is that of Moment-DETR's features.
dataset = dict(skip_flawed=True, step_sec=2.0)
