"""Exporting a policy to ONNX."""
