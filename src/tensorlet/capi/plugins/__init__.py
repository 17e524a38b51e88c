"""Plugins in C: adapts what one fills in to `runtime.plugins`. The functions that it calls are in `shells`."""
