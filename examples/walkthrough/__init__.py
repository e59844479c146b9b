"""The walk-through of Triton 1.12: its model repository, photos and Python client."""
