"""Runs a job's items on worker processes, locally or through a Beam runner."""
