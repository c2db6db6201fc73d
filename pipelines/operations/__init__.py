"""The functions of the Python API, one for each command."""
