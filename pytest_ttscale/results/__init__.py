"""Statistics, results.json, the lock and the reports."""
