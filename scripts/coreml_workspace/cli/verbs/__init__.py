"""One module a verb: its docstring is its help, with `add_arguments` and `run`."""
