"""Each verb is a module with `add_arguments` and `run`. Its docstring is its help."""
