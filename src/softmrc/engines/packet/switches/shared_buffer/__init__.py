"""Switches with a shared buffer, PFC, marking, and ECMP or adaptive routing."""
