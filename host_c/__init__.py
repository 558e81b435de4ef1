"""Sources of the C library, and of the simulated fabric that is compiled on first use."""
