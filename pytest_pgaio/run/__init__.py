"""One loop for gates, comparisons and searches, without pytest."""
