"""What every chain runs on: batches, lanes, stages and the interfaces of a backend."""
