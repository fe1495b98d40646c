"""Tools for those who write and hand out the notebooks."""
