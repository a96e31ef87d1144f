"""A folder for each transport. `scenario/transport.py` has their table."""
