"""The one queue behind every way in, and the bounds on what it holds."""
