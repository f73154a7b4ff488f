"""What people and sensors do with the pipeline."""
