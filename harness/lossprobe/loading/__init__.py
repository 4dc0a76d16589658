"""Getting a user's code into a worker: from a file, a notebook, a module or a pickle."""
