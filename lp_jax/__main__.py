"""`python -m lp_jax` is `lp-jax`."""

from lp_jax.cli.main import main

main()
