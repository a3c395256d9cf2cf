"""What this checkout adds to the installed plugin: pytester, for the tests in tests/."""

pytest_plugins = ["pytester"]
