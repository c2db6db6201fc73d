"""The name of Plan2Explore's exploration policy, shared by the learner that trains it and the code that loads it."""

EXPLORER = 'explorer'
"""The policy's key in a learner's `other_actors`, and so its folder within each checkpoint."""
