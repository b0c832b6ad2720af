"""Readers of the files in which people label photos."""
