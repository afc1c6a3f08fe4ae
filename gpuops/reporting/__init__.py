"""A run's results, and their reports: terminal, JSON, JUnit and HTML."""
