// The way of a call from the program to the engine.
#include "runtime/communicator.h"

namespace yali {

Status Communicator::Run(const Call& call, Stream stream) {
  const std::lock_guard lock(calling_);
  Work work;
  // A refused call fails the communicator, or this rank's next call would be paired with its peers' last.
  if (const Status bad = Prepare(call, work); !bad.ok()) return health_->Refuse(bad.Within(NameOf(call.collective)));
  YALI_TRY(health_->Check());
  return engine_->Run(work, stream);
}

Status Communicator::Prepare(const Call& call, Work& work) {
  YALI_ASSIGN(const Signature signature, SignatureOf(call, size()));
  if (shaped_ != signature) {
    shape_ = ChooseShape(tuning_, signature, size());
    shaped_ = signature;
  }
  const Plan& plan = shape_.plan;
  YALI_TRY(CheckBuffers(call, plan, rank()));
  YALI_ASSIGN(const Location send, buffers_->LocationOf("send", call.send, SendBytes(plan, rank())));
  YALI_ASSIGN(const Location recv, buffers_->LocationOf("receive", call.recv, RecvBytes(plan, rank())));
  work = {.header = {signature, 0, send, recv},
          .plan = plan,
          .schedule = shape_.schedule,
          .type = signature.type(),
          .op = signature.op(),
          .send = static_cast<const char*>(call.send),
          .recv = static_cast<char*>(call.recv),
          .device_scalar = nullptr,
          .scalar_bytes = 0};
  return {};
}

Status Communicator::Synchronize(Stream stream) {
  YALI_TRY(engine_->Synchronize(stream));
  return health_->Check();
}

}  // namespace yali
