"""The files of the policies that ship with pixelroll. `inference/zoo.py` finds them, and `add.py` adds one."""
