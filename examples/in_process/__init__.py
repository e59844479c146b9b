"""Two C programs that embed whelk, and the writer of their model."""
