"""Health, life and carbon, as pure functions of the evidence."""
