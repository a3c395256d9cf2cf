"""Servers: their life cycle, settings and statistics. They know no workload."""
