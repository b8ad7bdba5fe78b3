"""From tokens to signatures, band keys and passage fingerprints."""
