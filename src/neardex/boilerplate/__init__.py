"""Finding the text that many different documents share, and noticing when it makes them match."""
