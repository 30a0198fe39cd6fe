"""Taking a certificate to a folder or a collector."""
