"""Images for the background distractor: the built-in procedural clips, or a user's folder of videos and pictures."""
