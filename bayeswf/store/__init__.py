"""What is kept on disk: the cache, run folders, and what a baseline says of its rows."""
