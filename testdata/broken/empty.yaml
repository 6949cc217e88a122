# No rules yet.
