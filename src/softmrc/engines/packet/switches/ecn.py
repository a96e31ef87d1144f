"""ECN marking, as RED has it."""


def marks(depth: float, least: float, most: float, top_chance: float, draw: float) -> bool:
    """The chance rises from 0 at `least` to `top_chance` at `most`, and beyond that is 1. `draw` is uniform."""
    return depth > most or (depth - least) * top_chance > draw * (most - least)
