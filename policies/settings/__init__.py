"""Hyperparameters and presets. Nothing here imports TensorFlow, so a bad value is refused at once."""
