"""What `show` says of a dataset: its figures, and one self-contained page."""
