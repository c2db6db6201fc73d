"""Distractors: those of the Distracting Control Suite, of V-D4RL and of DMC-GB, and the loader of a user's own.

Each implements the `Distractor` protocol of `rendering/distractor.py`.
"""
