"""Runs PyTorch models in a worker of the Python backend. docs/pytorch.md describes them."""
