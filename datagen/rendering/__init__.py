"""Renders a MuJoCo scene from a camera, with the ray caster or with OpenGL."""
