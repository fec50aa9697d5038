# Ego4D Goal-Step: goalstep_{train,valid,test}.json, or OSGNet's ego4d_goal_step_{train,val,test}_v2.jsonl.
# The step applies to features without a meta.json. It is that of Ego4D's own features.
dataset = dict(skip_flawed=True, step_sec=16 / 30)
