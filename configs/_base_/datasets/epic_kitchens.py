# EPIC-KITCHENS-100: EPIC_100_{train,validation}.csv.
# The step applies to features without a meta.json. It is that of Ego4D's, and of `handtraj extract`.
dataset = dict(skip_flawed=True, step_sec=16 / 30)
