"""Writes a dataset's folder: shards, resuming, extending, replacing and TFDS's metadata."""
