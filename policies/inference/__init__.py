"""Loads policies from checkpoints, the zoo and other tools, and measures their returns."""
