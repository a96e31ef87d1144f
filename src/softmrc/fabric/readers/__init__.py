"""Reads the topology files of other simulators."""
