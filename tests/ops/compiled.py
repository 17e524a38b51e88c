def check_compiled(checked, sample):
    """Filled in with the compiler."""
