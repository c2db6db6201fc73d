"""Other tools' files. Each module knows one layout; `importing` and `exporting` drive them."""
