"""Checks kernels against the float64 reference, for the tests and for `gemmsmith verify`."""
