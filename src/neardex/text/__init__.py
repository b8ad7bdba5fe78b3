"""From text to canonical tokens."""
