"""Planning a sweep, and running its stages."""
