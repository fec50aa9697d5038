"""Default settings, apart from the code that uses them so that ``--help`` can show them without heavy imports."""

DEFAULT_ENCODER = "google/siglip-base-patch16-224"
# Commits on Hugging Face. Other weights under the same name would not fit the features that are stored.
REVISIONS = {DEFAULT_ENCODER: "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"}
METHODS = ("exact", "fast", "fastest")
DEFAULT_STEP_SEC = 16 / 30
STRIDES = (1, 2)
UNTRAINED_STRIDE = 2  # without a trained model, every second step finds as much as all of them
HAND_METHODS = ("thorough", "plain")
DEFAULT_HAND_METHOD = "thorough"
DEFAULT_PER_STEP = 4
DEFAULT_CONFIDENCE = 0.7
