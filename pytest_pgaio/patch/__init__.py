"""What a patch changed, and which of that ran."""
