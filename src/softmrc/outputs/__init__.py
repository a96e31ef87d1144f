"""The directory that --out names: whose its files are, and replacing ours all at once."""
