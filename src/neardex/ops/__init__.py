"""The operations that change an index, each as a function over the store."""
