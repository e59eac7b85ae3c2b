workspace(name = "yali")

load("//tools/build:repositories.bzl", "yali_repositories")

yali_repositories()
