"""The segment chain. Start at `chain.py`."""
