"""The requester: what a QP sends, and what it makes of the replies."""
