"""The published experiments, shortened, beside their published results."""
