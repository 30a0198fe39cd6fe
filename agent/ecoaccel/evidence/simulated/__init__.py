"""Simulated servers."""
