"""The pipeline and its events."""
