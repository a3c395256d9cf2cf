"""Interleaved rounds, the judge, budgets and the run record."""
