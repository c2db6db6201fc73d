"""Gymnasium environments as a suite: `gym:ID` and `gym:MODULE:ID`. Gymnasium loads when the first is named."""
