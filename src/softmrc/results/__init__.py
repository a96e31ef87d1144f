"""What a user gets: a run's records, and the result that is made from them."""
