"""Carbon what-ifs, for a model or a certificate."""
