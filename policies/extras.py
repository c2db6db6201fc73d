"""Checks that optional dependencies are installed, without the time that importing them takes."""

import importlib.util

from ..datagen.core.errors import require


def require_agents(purpose: str) -> None:
    """Raises `UsageError` unless the extra `agents` is installed. The message begins with `purpose`."""
    present = all(map(importlib.util.find_spec, ('tf_agents', 'tf_keras', 'tensorflow_probability', 'faiss')))
    require(present, f"{purpose} needs TF-Agents; install the extra `agents`, by pip install '.[agents]' in a clone.")


def require_onnx(model: str) -> None:
    """Raises `UsageError` unless the extra `onnx` is installed. The message names `model`."""
    present = all(importlib.util.find_spec(name) for name in ('onnx', 'onnxruntime'))
    require(present, f"{model} needs ONNX Runtime; install the extra `onnx`, by pip install '.[onnx]' in a clone.")
