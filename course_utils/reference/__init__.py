"""The answer to each exercise, one module a topic. The notebooks are built from these."""
