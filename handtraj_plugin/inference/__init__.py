"""From clips and questions to answers. ``predictor.py`` is the one way; the rest feeds it."""
