"""C3D, in its versions 1.0 and 1.1: facebookarchive/C3D. Clips are (N, C, frames, H, W)."""
