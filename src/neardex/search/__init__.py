"""Finding matching documents: for a query, among the stored ones, or by shared passage."""
