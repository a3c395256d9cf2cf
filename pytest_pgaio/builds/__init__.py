"""Find, provision, compile and keep PostgreSQL installations."""
