"""Other people's test suites on every target: `pumice test` and the pytest plugin."""
