"""The work behind the Makefile. Runs on a bare Python 3.9 or later."""
