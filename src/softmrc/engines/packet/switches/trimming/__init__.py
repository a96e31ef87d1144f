"""Output-queued switches that mark and trim, with source routing or ECMP."""
