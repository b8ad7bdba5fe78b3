"""The operations behind the methods of `Index`, other than searching."""
