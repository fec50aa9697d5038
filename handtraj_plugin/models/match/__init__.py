"""Late fusion: video and text stay apart until a dot product, so that minutes of labels are enough."""
