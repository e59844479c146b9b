"""`make movielens`: a film recommender, served as Merlin exports it."""
