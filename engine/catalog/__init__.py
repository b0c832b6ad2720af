"""The catalog of known individuals."""
