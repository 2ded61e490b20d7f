"""Command lines. Each imports JAX only after parsing, so that --help is quick."""
