def fail():
    return {}["absent"]
