"""The packet engine: every packet takes every hop."""
