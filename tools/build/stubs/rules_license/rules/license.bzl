"""Called by the BUILD file of @platforms."""

def license(name, **_kwargs):
    native.filegroup(name = name)
