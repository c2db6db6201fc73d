"""Loads trained policies and runs them: checkpoints, the zoo, external models and Python functions."""
