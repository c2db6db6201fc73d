"""One module for each command, with `define_flags(flags)` and `run(flags, arguments)`."""
