#include "ipc/cuda/lending.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <numeric>

#include "ipc/cuda/gpu_memory.h"
#include "ipc/cuda/ipc_handle.h"
#include "proto/setup.pb.h"

namespace yali {
namespace {

Result<Fd> ExportPiece(const Gpu& gpu, const Backing& piece) {
  const SettingUp scope(gpu);
  CUmemGenericAllocationHandle handle = 0;
  YALI_TRY(Check(Cu().MemRetainAllocationHandle(&handle, piece.start), "find its VMM allocation"));
  const Cleanup release([handle] { Cu().MemRelease(handle); });
  CUmemAllocationProp kind{};
  YALI_TRY(Check(Cu().MemGetAllocationPropertiesFromHandle(&kind, handle), "ask about its VMM allocation"));
  if ((kind.requestedHandleTypes & kDescriptorHandle) == 0) {
    return Error(Code::kUnsupported, "it is VMM memory that was made without CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR");
  }
  int descriptor = -1;
  YALI_TRY(
      Check(Cu().MemExportToShareableHandle(&descriptor, handle, kDescriptorHandle, 0), "export its VMM allocation"));
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return Fd(descriptor);
}

// A peer's VMM allocations, side by side as it has them.
class Mosaic {
 public:
  Status Add(const Gpu& gpu, const setup::Buffer& buffer, int index, const Fd& descriptor) {
    if (index == 0) {
      const uint64_t total = std::accumulate(buffer.pieces().begin(), buffer.pieces().end(), uint64_t{0});
      YALI_ASSIGN(range_, GpuMemory(gpu, true).Reserve(total));
    }
    const SettingUp scope(gpu);
    CUmemGenericAllocationHandle handle = 0;
    void* number = reinterpret_cast<void*>(static_cast<intptr_t>(descriptor.get()));
    YALI_TRY(Check(Cu().MemImportFromShareableHandle(&handle, number, kDescriptorHandle), "import VMM memory"));
    const Cleanup release([handle] { Cu().MemRelease(handle); });
    const uint64_t bytes = buffer.pieces(index);
    const auto at = reinterpret_cast<CUdeviceptr>(range_.base + filled_);
    YALI_TRY(Check(Cu().MemMap(at, bytes, 0, handle, 0), "map VMM memory"));
    filled_ += bytes;
    mappings_.emplace_back([gpu, at, bytes] {
      const SettingUp cleaning(gpu);
      Cu().MemUnmap(at, bytes);
    });
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, gpu.ordinal}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return Check(Cu().MemSetAccess(at, bytes, &access, 1), "get access to VMM memory");
  }

  char* base() const { return range_.base; }

 private:
  Reservation range_;  // Goes after the mappings in it.
  std::vector<Cleanup> mappings_;
  uint64_t filled_ = 0;
};

class Lending {
 public:
  Lending(const Gpu& gpu, Links& links, const Exchange& exchange)
      : gpu_(gpu), links_(links), exchange_(exchange), offers_(links.size()), failures_(links.size()) {
    loan_.bases.resize(links.size());
  }

  Result<Loan> Run(char* pointer, uint64_t bytes) {
    setup::Buffer mine;
    if (bytes != 0) loan_.lent = Offer(pointer, bytes, mine);
    if (!loan_.lent.ok()) mine.Clear();
    YALI_TRY(GatherOffers(mine));
    OpenHandles();
    YALI_TRY(PassPieces());
    YALI_TRY(GatherReports());
    loan_.bases[links_.rank()] = pointer;
    loan_.unchanged = [gpu = gpu_, pieces = std::move(pieces_)](const void* part, uint64_t length) {
      const OnGpu scope(gpu);
      const char* begin = static_cast<const char*>(part);
      auto piece =
          std::partition_point(pieces.begin(), pieces.end(), [&](const auto& one) { return one.end() <= begin; });
      for (; piece != pieces.end() && piece->start < begin + length; ++piece) {
        if (BackingIdAt(piece->start) != piece->id) return false;
      }
      return true;
    };
    return std::move(loan_);
  }

 private:
  Status Offer(char* pointer, uint64_t bytes, setup::Buffer& offer) {
    const SettingUp scope(gpu_);
    pieces_ = {BackingAt(pointer)};
    if (pieces_[0].origin != Origin::kVmm) return ExportBuffer(gpu_, pointer, bytes, offer);
    while (pieces_.back().end() < pointer + bytes) {
      if (pieces_.size() == kMostPieces) {
        return Error(Code::kUnsupported, "it lies in more than {} VMM allocations", kMostPieces);
      }
      pieces_.push_back(BackingAt(pieces_.back().end()));
      if (pieces_.back().origin != Origin::kVmm) return Error(Code::kUnsupported, "only a part of it is VMM memory");
    }
    // Tried now so that the peers need not hear of it; all are exported in turn, to keep few descriptors open.
    YALI_TRY(ExportPiece(gpu_, pieces_[0]).status());
    offer.set_offset(pointer - pieces_[0].start);
    offer.set_bytes(bytes);
    for (const Backing& piece : pieces_) offer.add_pieces(piece.bytes);
    return {};
  }

  Status GatherOffers(const setup::Buffer& mine) {
    const Result<std::string> message = blank_.valid() ? Result<std::string>(mine.SerializeAsString())
                                                       : SystemError("cannot open a descriptor", EMFILE);
    YALI_ASSIGN(const std::vector<std::string> all, links_.AllGatherResults(exchange_, message));
    for (int rank = 0; rank < links_.size(); ++rank) {
      if (!offers_[rank].ParseFromString(all[rank]) || offers_[rank].pieces_size() > kMostPieces) return Garbled(rank);
    }
    return {};
  }

  void OpenHandles() {
    for (int peer = 0; peer < links_.size(); ++peer) {
      if (peer == links_.rank() || offers_[peer].handle().empty()) continue;
      Result<Import> imported = ImportBuffer(gpu_, offers_[peer]);
      failures_[peer] = imported.status();
      if (!imported.ok()) continue;
      loan_.bases[peer] = imported->pointer;
      loan_.imports.push_back(std::move(imported->close));
    }
  }

  // Threads of one process map each other's VMM memory too, since its owner has granted access to its own GPU alone.
  Status PassPieces() {
    int rounds = 0;
    for (const setup::Buffer& offer : offers_) rounds = std::max(rounds, offer.pieces_size());
    if (rounds == 0) return {};
    const auto mosaics = std::make_shared<std::vector<Mosaic>>(links_.size());
    loan_.imports.emplace_back([mosaics] { mosaics->clear(); });
    for (int round = 0; round < rounds; ++round) {
      const bool gives = loan_.lent.ok() && round < offers_[links_.rank()].pieces_size();
      const Result<Fd> mine = gives ? ExportPiece(gpu_, pieces_[round]) : Result<Fd>(Fd());
      if (gives) loan_.lent = mine.status();
      YALI_ASSIGN(const std::vector<Fd> all,
                  links_.AllGatherDescriptors(exchange_, gives && mine.ok() ? mine->get() : blank_.get()));
      for (int peer = 0; peer < links_.size(); ++peer) {
        if (peer == links_.rank() || round >= offers_[peer].pieces_size() || !failures_[peer].ok()) continue;
        Mosaic& mosaic = (*mosaics)[peer];
        failures_[peer] = mosaic.Add(gpu_, offers_[peer], round, all[peer]);
        loan_.bases[peer] = failures_[peer].ok() ? mosaic.base() + offers_[peer].offset() : nullptr;
      }
    }
    return {};
  }

  Status GatherReports() {
    setup::ImportReport report;
    for (const Status& failure : failures_) report.add_failures(failure.message());
    YALI_ASSIGN(const std::vector<std::string> all, links_.AllGather(exchange_, report.SerializeAsString()));
    for (int peer = 0; peer < links_.size(); ++peer) {
      if (!report.ParseFromString(all[peer]) || report.failures_size() != links_.size()) return Garbled(peer);
      const std::string& failure = report.failures(links_.rank());
      if (loan_.lent.ok() && !failure.empty()) loan_.lent = Error(Code::kCudaError, "rank {} {}", peer, failure);
    }
    return {};
  }

  Status Garbled(int rank) const {
    return Error(Code::kSystemError, "{}: rank {} sent a garbled message", exchange_.name, rank);
  }

  const Gpu& gpu_;
  Links& links_;
  const Exchange& exchange_;
  const Fd blank_{eventfd(0, EFD_CLOEXEC)};  // What a rank gives in a round for which it has no piece.
  std::vector<Backing> pieces_;
  std::vector<setup::Buffer> offers_;
  std::vector<Status> failures_;
  Loan loan_;
};

}  // namespace

Result<Loan> LendBuffers(const Gpu& gpu, Links& links, const Exchange& exchange, char* pointer, uint64_t bytes) {
  return Lending(gpu, links, exchange).Run(pointer, bytes);
}

}  // namespace yali
