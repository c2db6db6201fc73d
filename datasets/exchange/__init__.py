"""Imports and exports datasets in other tools' formats.

`importing` and `exporting` are the entry points. Most other modules read or write one format.
"""
