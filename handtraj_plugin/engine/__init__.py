"""Configs, devices, and the hooks and optimizer parts for mmengine's stock Runner. Importing it loads nothing."""
