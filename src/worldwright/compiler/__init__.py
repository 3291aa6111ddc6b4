"""Ordinary Python to machine code. It imports no JAX. docs/compiler.md describes the stages."""
