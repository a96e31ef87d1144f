"""Many runs of one scenario, with some of its keys varied."""
