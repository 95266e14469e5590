"""Turns config entries into kernels with every choice made, or prunes them with a reason."""
