"""Photo files to pixels, and pixels to pictures."""
