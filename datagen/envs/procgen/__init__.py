"""The sixteen Procgen games."""
