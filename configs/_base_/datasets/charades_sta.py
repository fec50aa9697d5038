# Charades-STA: charades_sta_{train,test}.txt. It has no validation split.
# The step applies to features without a meta.json. It is that of Lighthouse's features.
dataset = dict(skip_flawed=True, step_sec=1.0)
