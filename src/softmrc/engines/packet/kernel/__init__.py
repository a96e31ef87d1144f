"""Discrete-event simulation in rounds. It knows nothing of any switch or transport."""
