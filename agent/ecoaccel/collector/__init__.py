"""The server that certifies keys and keeps certificates."""
