"""The functions that plugins call, and those that load them."""
