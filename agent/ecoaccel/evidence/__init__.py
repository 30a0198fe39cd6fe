"""Sources of readings other than this machine."""
