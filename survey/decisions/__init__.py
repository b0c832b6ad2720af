"""What people decide about sightings, and how it reaches the catalog."""
