"""Keys, envelope, PDF, receipts and their verification."""
