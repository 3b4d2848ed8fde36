"""Prometheus metrics, health checks and the status page."""
