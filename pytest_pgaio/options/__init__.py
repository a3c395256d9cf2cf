"""What a user can set, and what each profile sets for them."""
