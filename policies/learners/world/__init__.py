"""Dreamer and Plan2Explore: a world model, and policies that learn or plan inside it."""
