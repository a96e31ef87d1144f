"""Many runs: over values, over rival designs, and of the published experiments."""
