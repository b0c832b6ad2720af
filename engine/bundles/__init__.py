"""Bundles: networks, and all that the engine knows of a species."""
