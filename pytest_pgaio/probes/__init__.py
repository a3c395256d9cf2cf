"""Probes: each takes some measures from a running workload."""
