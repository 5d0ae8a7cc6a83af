"""What watches and steers a training run."""
