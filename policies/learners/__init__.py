"""The learning algorithms, and the networks, losses and optimiser that they share."""
