"""The HTML report: timelines, and frames with the hands' skeletons."""
