"""What every layer builds on: blobs, the Layer base, fillers and the random stream."""
