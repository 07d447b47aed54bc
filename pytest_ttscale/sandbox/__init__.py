"""Runs a candidate's code away from the tests that judge it."""
