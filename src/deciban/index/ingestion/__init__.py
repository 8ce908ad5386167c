"""The write path of `Index.add`: from sources to document batches in a transaction."""
