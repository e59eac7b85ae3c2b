"""A plain torch.distributed program, which knows nothing of Yali. Its argument is the backend, by default NCCL.

yali-launch -n 4 --nccl --share-gpus python torch_sum.py
yali-launch -n 4 --share-gpus python torch_sum.py yali
"""

import os
import sys

import torch
import torch.distributed as dist

device = torch.device("cpu")
if torch.cuda.is_available():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group(sys.argv[1] if len(sys.argv) > 1 else "nccl")
x = torch.ones(3, device=device)
dist.all_reduce(x)
print(f"rank {dist.get_rank()} of {dist.get_world_size()}: {x.tolist()}")
dist.destroy_process_group()
