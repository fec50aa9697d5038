"""Default settings, apart from the code that uses them so that ``--help`` can show them without heavy imports."""

DEFAULT_ENCODER = "google/siglip-base-patch16-224"
METHODS = ("exact", "fast", "fastest")
DEFAULT_STEP_SEC = 16 / 30
DEFAULT_PER_STEP = 4
DEFAULT_CONFIDENCE = 0.7
