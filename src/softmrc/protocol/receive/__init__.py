"""The responder: what a QP places, and how it replies."""
