"""Runs the jobs on the NICs."""
