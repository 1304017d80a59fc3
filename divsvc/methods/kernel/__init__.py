"""What the compiled methods share. Everything here but `jit` and `cache` runs inside numba."""
