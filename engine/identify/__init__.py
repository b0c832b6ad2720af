"""The identify chain. Start at `chain.py`."""
