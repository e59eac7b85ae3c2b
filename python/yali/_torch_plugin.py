"""Names the backend to torch.distributed. It runs at the end of every `import torch`, so it loads nothing yet."""

from typing import Any


def _create(*arguments: Any) -> Any:
    from .torch import ProcessGroup

    return ProcessGroup(*arguments)


def register() -> None:
    import torch.distributed

    if torch.distributed.is_available():
        torch.distributed.Backend.register_backend("yali", _create, devices=["cpu", "cuda"])
