"""For each role: its examples, its loss and its validation."""
