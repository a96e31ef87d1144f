"""One scenario on rival designs."""
