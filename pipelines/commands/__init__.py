"""The command line's thin layer over the API: flags in, one call, text out."""
