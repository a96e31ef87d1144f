"""What a user asks for: the scenario file's tables, and what follows from them."""
