"""The record's types and schema."""
