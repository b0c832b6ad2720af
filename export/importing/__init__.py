"""A model that was trained elsewhere to a bundle that gives the same vectors."""
