"""Runs the command line as `python -m pixelroll.pipelines`."""

from .cli import main

if __name__ == '__main__':
    main()
