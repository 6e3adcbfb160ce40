"""Compiles a net's inference into a list of launches on memory at fixed addresses."""
