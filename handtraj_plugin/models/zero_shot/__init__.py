"""The model without weights."""
