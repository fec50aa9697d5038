"""The largest inputs accepted. Each is above real use, and is checked before memory is spent."""

MAX_CLIP_SEC = 24 * 3600
MAX_CLIP_STEPS = 250_000  # 37 hours at Ego4D's step, 13.9 hours at 0.2 s
MAX_QUERY_CHARS = 2_000
MAX_QUERY_TOKENS = 512
MAX_ARRAY_BYTES = 2 * 2**30  # a day of 2,304-wide float32 features is 1.4 GiB
MAX_TEXT_BYTES = 2**29  # of an annotation, prediction or gaze file: about two million narrations
