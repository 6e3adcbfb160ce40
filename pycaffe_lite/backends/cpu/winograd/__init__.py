"""Winograd's method, which needs as little as a quarter of a convolution's multiplications.

Its rounding turns exact zeros and ties into noise, so it serves only where nothing hangs on those.
"""
