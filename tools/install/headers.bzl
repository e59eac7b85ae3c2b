"""Makes a library's headers available as data."""

def _headers_of_impl(ctx):
    headers = ctx.attr.library[CcInfo].compilation_context.direct_public_headers
    return [DefaultInfo(files = depset(headers), runfiles = ctx.runfiles(headers))]

headers_of = rule(_headers_of_impl, attrs = {"library": attr.label(providers = [CcInfo])})
