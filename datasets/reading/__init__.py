"""Reads datasets, by episode or as sampled batches."""
