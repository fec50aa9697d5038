"""Default settings, apart from the code that uses them so that ``--help`` can show them without heavy imports."""

DEFAULT_ENCODER = "google/siglip-base-patch16-224"
MULTILINGUAL_ENCODER = "google/siglip2-base-patch16-224"
# Commits on Hugging Face. Other weights under the same name would not fit the features that are stored.
REVISIONS = {
    DEFAULT_ENCODER: "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "microsoft/xclip-base-patch32": "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963",
    "facebook/vjepa2-vitl-fpc64-256": "b3c1679b7c34d3255ef3547f27c7b226aefab26f",
}
METHODS = ("exact", "fast", "fastest")
DEFAULT_STEP_SEC = 16 / 30
STRIDES = (1, 2)
UNTRAINED_STRIDE = 2  # without a trained model, every second step finds as much as all of them
HAND_METHODS = ("thorough", "plain")
DEFAULT_HAND_METHOD = "thorough"
DEFAULT_PER_STEP = 4
DEFAULT_CONFIDENCE = 0.7
