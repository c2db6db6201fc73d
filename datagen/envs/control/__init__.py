"""dm_control's tasks: the DeepMind Control Suite, and a user's own."""
