"""Reports. Each is made from the run record alone."""
