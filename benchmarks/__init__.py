"""Times deciban beside its peers. docs/reference/speed.md gives the method and the current figures."""
