"""Compiles a saved NVTabular workflow into a plan for the nvtabular backend."""
