"""The camera, colour and background distractors of the Distracting Control Suite (Stone et al. 2021)."""
