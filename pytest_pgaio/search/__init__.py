"""The search for a patch's worst case."""
