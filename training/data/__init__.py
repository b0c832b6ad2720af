"""Training photos, and the examples that are made of them."""
