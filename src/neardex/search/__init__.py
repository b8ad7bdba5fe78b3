"""From candidates to ranked matches, pairs, clusters and passages."""
