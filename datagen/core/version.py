"""The version of how a seed becomes an episode."""

# Raise it whenever the same recipe would give other episodes through a change of ours: to the seeds, the distractors,
# the sampling of actions or the handling of an episode's end. A run does not resume across versions.
VERSION = 1
