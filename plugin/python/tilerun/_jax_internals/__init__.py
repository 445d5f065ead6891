"""The private JAX names that we use. tests/python/test_jax_internals.py has a test for each.

Each function imports its own, so that a later JAX which moves one breaks that function alone.
"""
