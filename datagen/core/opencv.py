"""Imports OpenCV without changing the caller's environment. Every module that needs `cv2` takes it from here.

OpenCV's loader adds a folder to LD_LIBRARY_PATH. That does nothing for the running process, but the caller's own child
processes would inherit it.
"""

import os

_before = os.environ.get('LD_LIBRARY_PATH')
try:
    import cv2
finally:
    if _before is None:
        os.environ.pop('LD_LIBRARY_PATH', None)
    else:
        os.environ['LD_LIBRARY_PATH'] = _before

__all__ = ['cv2']
