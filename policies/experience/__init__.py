"""Data sources, which collect or read experience and hand it to a learner in batches. None imports TensorFlow."""
