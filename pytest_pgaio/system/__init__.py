"""Files, processes, signals, the cache and errors. Nothing here knows of PostgreSQL."""
