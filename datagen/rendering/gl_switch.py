"""A switch for whether a user's MUJOCO_GL may load OpenGL into this process.

It is on in users' own programs. The command line and its workers turn it off, because they may load TensorFlow, and so
use OpenGL only in a child process.
"""

allowed = True
