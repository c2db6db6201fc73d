"""The training loop, the table of algorithms, and a run's folder with its checkpoints."""
