"""Thermal history from the owner's monitoring."""
