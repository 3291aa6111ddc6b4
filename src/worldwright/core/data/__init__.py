"""Data that an environment holds."""
