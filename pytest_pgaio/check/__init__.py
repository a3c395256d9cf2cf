"""`pgaio check`: a run of the gates under a time limit, and a search with the time that is left."""
