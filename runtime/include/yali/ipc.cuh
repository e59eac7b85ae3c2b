/* Another name for <yali/ipc.h>. */
#ifndef YALI_IPC_CUH_
#define YALI_IPC_CUH_

#include <yali/ipc.h>

#endif /* YALI_IPC_CUH_ */
