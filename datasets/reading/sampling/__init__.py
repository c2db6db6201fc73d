"""Samples batches of transitions from a dataset on disk."""
