"""Evolving soft robots' bodies."""
