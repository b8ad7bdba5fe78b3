"""Finding the text that many different documents share."""
