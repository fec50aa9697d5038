# TACoS: {train,val,test}.json, or their JSONL forms.
# The step applies to features without a meta.json. It is that of Lighthouse's features.
dataset = dict(skip_flawed=True, step_sec=2.0)
