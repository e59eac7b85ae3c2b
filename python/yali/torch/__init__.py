"""The "yali" backend of torch.distributed. Importing it registers it, if `import torch` has not already."""

from .._torch_plugin import register
from ._process_group import ProcessGroup

__all__ = ["ProcessGroup"]

register()
