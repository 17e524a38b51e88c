"""Rules that rewrite the primitive IR. `pipeline` lists them in order."""
