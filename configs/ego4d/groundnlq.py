# The baseline, with a step of 16/30 s and no late shift.
_base_ = [
    "../_base_/models/groundnlq.py",
    "../_base_/datasets/data_root.py",
    "../_base_/schedule.py",
    "../_base_/runtime.py",
]

post_processors = []  # the network's own answers
