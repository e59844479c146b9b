"""`make embeddings`: text in and sentence embeddings out, as one ensemble."""
