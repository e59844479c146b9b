"""Launchers for the programs that whelk is compared with, shared by the tests and benchmarks."""
