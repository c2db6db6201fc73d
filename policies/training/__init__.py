"""The training loop, the folder that it writes, and the export of policies."""
