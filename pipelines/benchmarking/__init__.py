"""Datasets, learners and seeds, to a report."""
