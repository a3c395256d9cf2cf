"""Judging what was measured, and wording the result. All of it is pure."""
