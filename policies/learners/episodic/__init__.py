"""Episodic control: a graph of remembered states, found again by their keys."""
