"""The commands. Each imports the engine only when it runs."""
