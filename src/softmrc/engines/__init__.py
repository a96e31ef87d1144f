"""What runs a scenario. `run.simulate` is the way in."""
