"""A server under callgrind, and what its files say."""
