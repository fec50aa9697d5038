"""GroundNLQ (Hou et al., 2023): the baseline, and the frame of the paper's model."""
