"""Drives and their protocols."""
