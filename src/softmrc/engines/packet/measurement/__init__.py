"""What is counted while a run goes on. Nothing here affects the run."""
