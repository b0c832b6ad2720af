"""A survey's tables, map and report page."""
