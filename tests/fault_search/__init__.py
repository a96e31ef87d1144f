"""The deterministic fault search. docs/testing.md has the method."""
