"""Learners, and the networks, losses and optimiser that they share."""
