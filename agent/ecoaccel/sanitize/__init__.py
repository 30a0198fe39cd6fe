"""GPU memory and drives: overwriting and checking."""
