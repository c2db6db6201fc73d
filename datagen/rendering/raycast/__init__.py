"""A CPU ray caster that reproduces MuJoCo's OpenGL images of scenes made of primitives, meshes and height fields.

`raycaster.py` is the entry point. For each frame, `scene.py` asks MuJoCo what is visible, and one call into compiled
code does the rest: `scene_setup.py` fills the `world` record, and `tiles.py` renders it 4x4 pixels at a time with the
SIMD operations of `lanes.py`. `compiled.py` caches the machine code under a digest of this folder, so every kernel must
stay in it.
"""
