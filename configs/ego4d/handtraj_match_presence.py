# A control: the model learns when each hand is seen, and nothing of its pose or motion.
_base_ = "handtraj_match.py"

model = dict(stream_encoders=dict(hands=dict(presence_only=True)))
