"""Reports that a seller sends."""
