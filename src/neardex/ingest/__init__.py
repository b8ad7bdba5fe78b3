"""From the documents that a caller gives to checked and signed batches."""
