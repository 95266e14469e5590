"""The cache's place on disk, and the folders in it."""
