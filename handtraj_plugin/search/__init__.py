"""Answering questions about videos, with a trained model or without one."""
