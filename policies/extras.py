"""Checks for optional dependencies without paying for their import."""

import importlib.util

from ..datagen.core.errors import require


def require_agents(purpose: str) -> None:
    present = all(map(importlib.util.find_spec, ('tf_agents', 'tf_keras', 'tensorflow_probability', 'faiss')))
    require(present, f"{purpose} needs TF-Agents; install the extra `agents`, by pip install '.[agents]' in a clone.")


def require_onnx(model: str) -> None:
    present = all(importlib.util.find_spec(name) for name in ('onnx', 'onnxruntime'))
    require(present, f"{model} needs ONNX Runtime; install the extra `onnx`, by pip install '.[onnx]' in a clone.")
