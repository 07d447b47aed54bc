"""The kinds of problem, and their loaders."""
