# A released name for datasets/data_root.py.
_base_ = "datasets/data_root.py"
