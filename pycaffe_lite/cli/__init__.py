"""The `pycaffe-lite` command: arguments, logs and progress."""
