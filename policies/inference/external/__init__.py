"""Models that `pixelroll train` did not write: TF-Agents SavedModels and ONNX files."""
