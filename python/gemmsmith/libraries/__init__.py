"""Builds kernel libraries through CMake, and caches those that are built on demand."""
