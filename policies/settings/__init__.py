"""The numbers that make a preset. Nothing here needs TensorFlow, so bad values are refused at once."""
