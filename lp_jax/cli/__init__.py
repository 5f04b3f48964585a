"""Argument parsing and printing. JAX loads only inside the commands that need it."""
