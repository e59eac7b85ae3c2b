"""Calls of the "yali" backend that start now and finish later."""

import gc
import time
from datetime import timedelta

import pytest

import yali
from ranks import context

torch = pytest.importorskip("torch")
dist = torch.distributed
tensor = torch.tensor


def test_a_collective_starts_at_once_and_can_be_polled(torch_job):
    go = context.Event()

    def body(rank):
        x = torch.ones(3, 2).T
        if rank == 1:
            go.wait()
        work = dist.all_reduce(x, async_op=True)
        if rank == 0:
            assert not work.is_completed()
            assert x.is_cuda or not work.get_future().done()
            with pytest.raises(yali.PeerTimeoutError, match=r"wait\(\) timed out after 0\.1 s"):
                work.wait(timedelta(seconds=0.1))
            go.set()
        while not work.is_completed():
            time.sleep(0.001)
        assert work.is_success()
        return x.tolist(), work.get_future().wait()[0] is x

    assert torch_job(2, body) == [([[2] * 3] * 2, True)] * 2


def test_a_posted_receive_holds_up_nothing(torch_job):
    def body(rank):
        late, early, total = tensor([0]), tensor([rank + 5]), tensor([1])
        receiving = dist.irecv(late, 1) if rank == 0 else None
        dist.all_reduce(total)
        dist.send(early, 1) if rank == 0 else dist.recv(early, 0)
        seen = total.item(), early.item()
        receiving.wait() if rank == 0 else dist.send(early + 1, 0)
        return *seen, late.item()

    assert torch_job(2, body) == [(2, 5, 6), (2, 5, 0)]


def test_the_tensor_of_a_dropped_call_is_not_reused(torch_job):
    go = context.Event()

    def body(rank):
        x = torch.full((1_000_000,), 7 - 7 * rank)
        # Load the sum's kernel now. CUDA's lazy loading would otherwise wait for the pending send.
        x.sum().item()
        if rank == 0:
            dist.isend(x, 1)
            del x
            gc.collect()
            x = torch.zeros(1_000_000, dtype=torch.int64)
            x.sum().item()
            go.set()
        else:
            go.wait()
            dist.recv(x, 0)
        return x.unique().tolist()

    assert torch_job(2, body) == [[0], [7]]


def test_a_callback_may_wait_for_another_future(torch_job):
    def body(rank):
        def again(future):
            return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

        time.sleep(0.1 * rank)
        return dist.all_reduce(tensor([1]), async_op=True).get_future().then(again).wait().item()

    assert torch_job(2, body) == [4, 4]


def test_a_failed_call_never_looks_like_a_success(torch_job):
    def body(rank):
        work = dist.all_reduce(torch.ones(1 + rank), async_op=True)
        with pytest.raises(yali.MismatchError):
            work.wait(timedelta(seconds=30))
        for look in (work.is_completed, work.result, lambda: work.get_future().wait()):
            with pytest.raises(RuntimeError, match="called all_reduce"):
                look()
        assert not work.is_success() and isinstance(work.exception(), yali.MismatchError)

    assert torch_job(2, body) == [None, None]


@pytest.mark.parametrize("async_ops", [False, True])
def test_the_coalescing_manager(torch_job, async_ops):
    def body(rank):
        first, second, everyone, received = tensor([1]), tensor([2.0]), tensor([0, 0]), torch.zeros(500_000)

        def reduce():
            dist.all_reduce(first)
            dist.all_reduce(second)

        def swap():
            dist.send(torch.full_like(received, rank), 1 - rank)
            dist.recv(received, 1 - rank)

        def gather():
            dist.all_gather_into_tensor(everyone, tensor([rank]))

        for calls, device in [(reduce, None), (gather, first.device), (swap, first.device)]:
            with dist._coalescing_manager(device=device, async_ops=async_ops) as manager:
                calls()
            manager.wait()
        return first.item(), second.item(), everyone.tolist(), received.unique().item()

    assert torch_job(2, body) == [(2, 4, [0, 1], 1), (2, 4, [0, 1], 0)]


def test_calls_in_a_graph(torch_job):
    if torch_job.device != "cuda":
        pytest.skip("graphs need a GPU")

    def body(_):
        x, graph = torch.ones(1000), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            dist.all_reduce(x)
            dist.all_reduce(x, async_op=True).wait()
        graph.replay()
        graph.replay()
        return x.unique().tolist()

    assert torch_job(2, body) == [[16], [16]]
