# ActivityNet Captions: train.json, val_1.json for validation and val_2.json for the test.
# The step applies to features without a meta.json. It is that of Lighthouse's features.
dataset = dict(skip_flawed=True, step_sec=2.0)
