"""Long jobs over folders and video, and what a curator gets from them."""
