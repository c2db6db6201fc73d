"""Loads policies that pixelroll did not train: TF-Agents SavedModels and ONNX files.

`agents_model` and `onnx_model` find a model's files, and `agents_network` and `onnx_network` run it.
`policy.ExternalPolicy` connects a network to a task, through `inputs` and `outputs`.
"""
