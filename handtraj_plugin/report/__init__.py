"""The one-file HTML report: timelines, and frames with the hands' skeletons."""
