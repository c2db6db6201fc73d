"""Distractors: the camera, colour and background of the Distracting Control Suite (Stone et al. 2021).

Each implements the `Distractor` protocol of `rendering/distractor.py`.
"""
