"""Rolls out policies in environments, and replays stored episodes."""
