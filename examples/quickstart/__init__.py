"""`make run`: from a fresh clone to a served image classifier."""
