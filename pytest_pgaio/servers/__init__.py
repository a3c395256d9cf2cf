"""Servers: their life cycle, settings, cache state, counters and storage."""
