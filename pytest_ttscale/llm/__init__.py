"""Talking to models: metering, cassettes, servers and money."""
