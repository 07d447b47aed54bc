"""Measure whether more inference-time compute is worth it."""
