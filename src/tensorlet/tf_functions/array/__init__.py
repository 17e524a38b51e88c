"""Making tensors, and moving and picking their elements."""
