"""The stored format of baselines, and how a run changes them."""
