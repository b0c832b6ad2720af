"""The one file that holds all that a survey found, and all that people decided about it."""
