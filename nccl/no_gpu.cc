// What a host-only build has in place of gpu.cc.
#include "nccl/errors.h"
#include "nccl/gpu.h"

namespace yali::nccl {
namespace {

Status NoCuda() { return Refuse(Code::kCudaError, "this build of Yali is host-only, and needs YALI_DEVICE=host"); }

}  // namespace

Result<int> CurrentGpu() { return NoCuda(); }
Result<void*> AllocateOnGpu(size_t /*bytes*/) { return NoCuda(); }
Status FreeOnGpu(void* /*pointer*/) { return NoCuda(); }

StreamWatch::~StreamWatch() { Release(); }
Status StreamWatch::Start(int /*device*/) { return NoCuda(); }
void StreamWatch::Follow(yaliStream_t /*stream*/, bool /*hold*/) {}
bool StreamWatch::Pending() const { return false; }

}  // namespace yali::nccl
