"""Databases, their records, and the transforms that turn records into batches."""
