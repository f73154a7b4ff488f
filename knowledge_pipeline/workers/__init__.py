"""What every stage runs in: the run context, the batch loop, the process pool and the cluster."""
