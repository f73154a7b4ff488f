"""What every stage runs in: the run context, the batch loop and the process pool."""
