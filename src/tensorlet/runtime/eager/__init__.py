"""Running each op at once, as it is called."""
