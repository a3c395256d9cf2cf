"""Timed gates: a workload's cost against a control, a reference build and what is stored."""
