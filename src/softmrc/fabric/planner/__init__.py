"""Sizes a fabric for real hardware, and says what it takes to build."""
