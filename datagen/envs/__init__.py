"""Environments: the `Env` and `Suite` protocols, and the suites that implement them."""
