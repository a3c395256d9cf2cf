"""The gates. `pytest --pyargs pytest_pgaio.suite` runs them from anywhere."""
