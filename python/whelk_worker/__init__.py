"""The process in which one instance of a Python model runs. It needs Python 3.8 and NumPy."""
