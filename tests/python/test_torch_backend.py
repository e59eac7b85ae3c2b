"""torch.distributed's calls on the "yali" backend."""

import os
import signal
from datetime import timedelta

import pytest

import yali
from ranks import all_pass, run_ranks

torch = pytest.importorskip("torch")
dist = torch.distributed
tensor = torch.tensor


def lists(tensors):
    return [each.tolist() for each in tensors]


def reductions(rank):
    seen = []
    for op in [dist.ReduceOp.SUM, dist.ReduceOp.PRODUCT, dist.ReduceOp.MIN, dist.ReduceOp.MAX]:
        for x in [tensor([rank + 2.0, -1]), tensor([rank + 2, -1]), tensor([rank == 0, True, False])]:
            dist.all_reduce(x, op)
            seen.append(x)
    strided = torch.arange(6.0).reshape(2, 3).T * rank
    dist.all_reduce(strided, async_op=True).wait()
    later = dist.all_reduce(tensor([1 + 2j]), async_op=True).get_future().wait()[0]
    rooted = tensor([rank + 1])
    dist.reduce(rooted, 1)
    return lists([*seen, strided, later.flatten()]), rank == 1 and rooted.item()


def movements(rank):
    mine, blocks = tensor([rank, 7]), [tensor([10 * rank + peer, 1]) for peer in range(3)]
    sent, whole, part, scattered = mine.clone(), tensor([0] * 6), tensor([0, 0]), tensor([0, 0])
    everyone, gathered = ([tensor([0, 0]) for _ in range(3)] for _ in range(2))
    dist.broadcast(sent, 2)
    dist.all_gather(everyone, mine)
    dist.all_gather_into_tensor(whole, mine)
    dist.reduce_scatter_tensor(part, torch.cat(blocks))
    dist.gather(mine, gathered if rank == 1 else None, 1)
    dist.scatter(scattered, blocks if rank == 1 else None, 1)
    dist.barrier()
    return lists([sent, whole, part, scattered, *everyone, *gathered])


def objects_and_subgroups(rank):
    names, news = [None] * 3, [f"from {rank}"]
    dist.all_gather_object(names, {"rank": "r" * rank})
    dist.broadcast_object_list(news, 1)
    pair, x = dist.new_group([0, 2]), tensor([rank + 1])
    if rank != 1:
        dist.all_reduce(x, group=pair)
    return names, news, x.item()


@pytest.mark.parametrize("body", [reductions, movements, objects_and_subgroups])
def test_results_are_gloos(torch_job, body):
    def on_cpu(rank):
        with torch.device("cpu"):
            return body(rank)

    assert torch_job(3, body) == torch_job(3, on_cpu, "gloo")


def test_calls_that_gloo_lacks(torch_job):
    def body(rank):
        mean, part = tensor([float(rank)]), tensor([0])
        dist.all_reduce(mean, dist.ReduceOp.AVG)
        dist.reduce_scatter(part, [tensor([rank + 1]), tensor([10 * (rank + 1)])], dist.ReduceOp.MAX)
        return dist.get_backend(), dist.group.WORLD.name(), mean.item(), part.item()

    assert torch_job(2, body) == [("yali", "yali", 0.5, 2), ("yali", "yali", 0.5, 20)]


def test_functional_collectives(torch_job):
    from torch.distributed import _functional_collectives as functional

    def body(rank):
        world, x = dist.group.WORLD, tensor([rank, 10.0])
        results = [
            functional.all_reduce(x, "sum", world),
            functional.all_gather_tensor(x, 0, world),
            functional.reduce_scatter_tensor(x, "sum", 0, world),
        ]
        return lists(results)

    assert torch_job(2, body) == [[[1, 20], [0, 10, 1, 10], [1]], [[1, 20], [0, 10, 1, 10], [20]]]


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("no ReduceOp.BAND", lambda: dist.all_reduce(tensor([1]), dist.ReduceOp.BAND)),
        ("sparse", lambda: dist.all_reduce(tensor([1]).to_sparse())),
        ("needs 2 tensors of one length", lambda: dist.reduce_scatter(tensor([1]), [tensor([1]), tensor([1, 2])])),
        ("cannot share the rows", lambda: dist.all_to_all_single(torch.ones(3, 2), torch.ones(3, 2))),
    ],
)
def test_a_refused_call_leaves_no_peer_waiting(tmp_path, message, call):
    def body(rank):
        dist.init_process_group("yali", f"file://{tmp_path}/store", world_size=2, rank=rank)
        if rank == 0:
            with pytest.raises(ValueError, match=message):
                call()
        with pytest.raises(yali.AbortedError, match="rank 0"):
            dist.barrier()

    all_pass(2, body)


def test_a_dead_rank_is_named(tmp_path):
    def body(rank):
        dist.init_process_group("yali", f"file://{tmp_path}/store", world_size=3, rank=rank)
        dist.barrier()
        if rank == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(yali.PeerFailedError) as failure:
            dist.all_reduce(tensor([1]))
        return failure.value.ranks

    assert run_ranks(3, body) == [(2,), (2,), "exit -9"]


def test_absent_ranks_are_named():
    def body(_):
        with pytest.raises(yali.PeerTimeoutError, match="ranks 0, 2 have not joined") as failure:
            dist.init_process_group("yali", None, timedelta(seconds=0.1), world_size=3, rank=1, store=dist.HashStore())
        assert failure.value.ranks == (0, 2)

    all_pass(1, body)


def test_a_group_can_be_made_again_on_the_same_store(tmp_path):
    def body(rank):
        store = dist.FileStore(str(tmp_path / "store"))
        for _ in range(3):
            dist.init_process_group("yali", world_size=2, rank=rank, store=store)
            x = tensor([1])
            dist.all_reduce(x)
            dist.destroy_process_group()
            assert x.item() == 2

    all_pass(2, body)
