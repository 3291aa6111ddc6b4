"""Layers, input features and action distributions that the algorithms share."""
