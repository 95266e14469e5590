"""The Python API: from arrays and tensors to calls of the C runtime."""
