// The wire version, and the limits on what a peer or a stranger may send.
#ifndef YALI_BOOTSTRAP_PROTOCOL_H_
#define YALI_BOOTSTRAP_PROTOCOL_H_

#include <cstddef>
#include <cstdint>

#include "bootstrap/bootstrap.h"

namespace yali {

constexpr uint32_t kWireVersion = 2;

constexpr size_t kMaxHandshakeFrameBytes = 12 << 10;  // Fits a parcel: two statuses and a list of every rank.
constexpr size_t kMaxStatusBytes = 2048;
constexpr size_t kMaxExchangeNameBytes = 256;
constexpr size_t kMaxPartFrameBytes = kMaxMessageBytes + 1024;
constexpr size_t kMaxPendingConnections = 256;

constexpr size_t MaxGatheredFrameBytes(int ranks) { return kMaxPartFrameBytes * static_cast<size_t>(ranks); }

}  // namespace yali

#endif  // YALI_BOOTSTRAP_PROTOCOL_H_
