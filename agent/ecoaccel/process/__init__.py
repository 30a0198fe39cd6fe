"""Workers with deadlines."""
