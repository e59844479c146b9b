"""`make anomalies`: an autoencoder that finds unusual rows in a stream. See README.md."""
