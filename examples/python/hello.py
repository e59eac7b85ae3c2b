"""Sums an array over all ranks: yali-launch -n 3 python hello.py"""

import numpy

import yali

with yali.init() as comm:
    x = numpy.ones(5, "f4")
    comm.all_reduce(x)
    print(f"rank {comm.rank} of {comm.world_size}: {x}")
