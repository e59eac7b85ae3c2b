"""Called by the default WORKSPACE suffix."""

def local_java_repository(**_kwargs):
    return None
