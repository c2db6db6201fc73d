"""Whether a user's MUJOCO_GL may load OpenGL into this process.

It may into their own programs. The command line and its workers turn this off: they can hold TensorFlow, and draw with
OpenGL only in a child process.
"""

allowed = True
