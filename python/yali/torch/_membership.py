"""A process group's communicators, from its start to its end, and what torch.distributed asks of it besides calls."""

from datetime import timedelta
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed

from .._communicator import Communicator
from .._errors import Error
from .._init import init
from ._store import StoreGather
from ._work import Call, Work, open_batch


class Membership(torch.distributed.ProcessGroup):
    def __init__(self, store: torch.distributed.Store, rank: int, world_size: int, timeout: timedelta) -> None:
        super().__init__(rank, world_size)
        self._timeout = timeout.total_seconds()
        self._name = self._description = ""
        self._host = self._join(StoreGather(store, rank, world_size, self._timeout), "cpu")
        self._gpu: Communicator | None = None

    def _join(self, all_gather: Any, device: object) -> Communicator:
        return init(
            rank=self.rank(), world_size=self.size(), all_gather=all_gather, device=device, timeout=self._timeout
        )

    def _gather_bytes(self, mine: bytes) -> list[bytes]:
        everyone = bytearray(len(mine) * self.size())
        sent, received = (torch.frombuffer(each, dtype=torch.uint8) for each in (bytearray(mine), everyone))
        self._host.all_gather(sent, received)
        return [bytes(everyone[start : start + len(mine)]) for start in range(0, len(everyone), len(mine))]

    def _communicator(self, device: torch.device) -> Communicator:
        if device.type != "cuda":
            return self._host
        # Only a tensor says which GPU is this rank's.
        if self._gpu is None:
            self._gpu = self._join(self._gather_bytes, device)
        return self._gpu

    def _post(self, result: list[torch.Tensor], call: Call, like: torch.Tensor | None = None) -> Work:
        """Leaves the call for later. It is for the device of `like`, or of the result."""
        return Work(self._communicator((result[0] if like is None else like).device), call, result)

    def _run(self, result: list[torch.Tensor], call: Call, like: torch.Tensor | None = None) -> Work:
        # In one group on a GPU, the collective would go on the stream ahead of the sends that were made before it.
        if self._gpu is not None:
            open_batch().run()
        work = self._post(result, call, like)
        try:
            work.batch.run()
        except BaseException as error:
            # Yali has not seen a call that was refused here, so the peers would wait for it.
            if not isinstance(error, Error):
                self.abort()
            raise
        return work

    def barrier(self, opts: Any = None) -> Work:
        """Also raises the failure of any earlier call on the GPU."""
        if opts is not None and opts.device_ids and torch.cuda.is_available():
            self._communicator(torch.device("cuda", opts.device_ids[0]))
        if self._gpu is not None:
            open_batch().run()
            self._gpu.synchronize()
        work = Work(self._host, lambda comm, _: comm.barrier(), [])
        work.batch.run()
        return work

    def abort(self) -> None:
        self._host.abort()
        if self._gpu is not None:
            self._gpu.abort()

    def shutdown(self) -> None:
        try:
            open_batch().run()
            if self._gpu is not None:
                self._gpu.close()
        finally:
            self._host.close()

    # The base class leaves the rest to backends written in C++, and this group has none.

    def _get_backend(self, device: torch.device) -> Any:
        return SimpleNamespace(supports_splitting=False, supports_coalescing=False)

    def getBackendName(self) -> str:
        return "yali"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description
