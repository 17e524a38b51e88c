def why_slower(name):
    return ""
