"""`make bench`: whelk beside Triton, nginx and the bare engine. See docs/performance.md."""
