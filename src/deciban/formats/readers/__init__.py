"""The file readers, one module per family of formats. `formats.registry` maps format names to them."""
