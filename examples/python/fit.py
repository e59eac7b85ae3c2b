"""Fits weights by data-parallel gradient descent, and gets through the loss of a rank.

yali-launch -n 4 python fit.py
yali-launch -n 4 --keep-going python fit.py --kill 2 --recover shrink
yali-launch -n 4 --replace 1 python fit.py --kill 2 --recover repair
"""

import argparse
import os
import signal
import time
import zlib

import numpy

import yali

STEPS = 100
FAULTY_STEP = 50

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--kill", type=int, metavar="RANK", help="this rank kills itself half-way")
parser.add_argument("--hang", type=int, metavar="RANK", help="this rank stops making calls half-way")
parser.add_argument("--recover", choices=["shrink", "repair"], help="what the other ranks then do")
options = parser.parse_args()

comm = yali.init(device="cpu")
faulty = comm.rank in (options.kill, options.hang) and not comm.is_replacement
weights = numpy.zeros(4)
step = 0


def gradient():
    """The batch depends only on the step and the rank, so a replacement draws the same one."""
    x = numpy.random.default_rng([step, comm.rank]).random((32, 4)) - 0.5
    # This avoids matrix products, whose last bits depend on the BLAS and the CPU.
    errors = (x * (weights - [1, 2, 3, 4])).sum(axis=1, keepdims=True)
    return (x * errors).mean(axis=0)


def catch_up():
    """A replacement has no state, and the failed call may have succeeded on some ranks. So all follow the furthest."""
    steps = comm.all_gather(numpy.array([step]), numpy.empty(comm.world_size, int))
    comm.broadcast(weights, root=int(steps.argmax()))
    return int(steps.max())


if comm.is_replacement:
    step = catch_up()
    print(f"a replacement joins at step {step}")

while step < STEPS:
    if faulty and step == FAULTY_STEP:
        if options.kill == comm.rank:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(3600)
    try:
        weights -= comm.all_reduce(gradient(), op="avg")
        step += 1
    except (yali.PeerFailedError, yali.PeerTimeoutError) as error:
        if options.recover is None:
            raise SystemExit(f"giving up; the ranks to blame are {list(error.ranks)}") from None
        comm = comm.shrink(error.ranks) if options.recover == "shrink" else comm.repair()
        step = catch_up()

print(f"{comm.world_size} ranks found {weights.round(2)}, checksum {zlib.crc32(weights):08x}")
comm.close()
