"""Feeds gather experience and hand it to a learner in batches. None of them imports TensorFlow."""
