"""Pictures for the background distractor: the built-in clips, or a folder of the user's."""
