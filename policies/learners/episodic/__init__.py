"""Episodic control: a graph of visited states, which are looked up by learned embeddings called keys."""
