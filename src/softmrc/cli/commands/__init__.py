"""The commands of `mrc`. `cli/main.py` has their table."""
