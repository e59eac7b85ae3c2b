/* Compiles only while <yali/device.h> is C99, and has the layout that programs' kernels were built with. */
#include <yali/device.h>

#define AT(type, field, offset) typedef char type##_##field[offsetof(type, field) == (offset) ? 1 : -1]

typedef char ViewSize[sizeof(yaliDeviceView) == 384 ? 1 : -1];
AT(yaliDeviceView, rank, 0);
AT(yaliDeviceView, size, 4);
AT(yaliDeviceView, reachable, 8);
AT(yaliDeviceView, oneGpu, 12);
AT(yaliDeviceView, heapBases, 16);
AT(yaliDeviceView, heapLimit, 272);
AT(yaliDeviceView, state, 280);
AT(yaliDeviceView, barrierWords, 288);
AT(yaliDeviceView, barrierStride, 296);

typedef char StateSize[sizeof(yaliDeviceState) == 128 ? 1 : -1];
AT(yaliDeviceState, timeoutNanoseconds, 0);
AT(yaliDeviceState, abort, 8);
AT(yaliDeviceState, anyGone, 16);
AT(yaliDeviceState, presence, 24);
AT(yaliDeviceState, presenceStride, 32);
AT(yaliDeviceState, fault, 40);
AT(yaliDeviceState, released, 48);
AT(yaliDeviceState, failedAt, 56);
AT(yaliDeviceState, blocksArrived, 64);
