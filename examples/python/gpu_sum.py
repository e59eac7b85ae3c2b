"""Sums a tensor on the GPU and on the CPU, and compares the bits: yali-launch -n 4 python gpu_sum.py"""

import torch

import yali

with yali.init() as comm:
    if comm.device == "cpu":
        raise SystemExit("this example needs a GPU")
    torch.cuda.set_device(comm.device)
    torch.manual_seed(comm.rank)
    on_cpu = torch.randn(1 << 20).bfloat16()
    on_gpu = on_cpu.to(comm.device)

    comm.all_reduce(on_gpu)  # This only enqueues the call on the current stream.
    comm.synchronize()  # This waits for it, and raises an exception if it failed.
    comm.all_reduce(on_cpu)
    print(f"{comm.device} gives the same bits as the CPU: {torch.equal(on_gpu.cpu(), on_cpu)}")
