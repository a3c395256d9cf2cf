"""Workloads, one to a file: the data they need, a reset, and one checked run."""
