// Where a rank of a job on several hosts notes how far its calls have got. Entries are made when a call runs, by the
// calling thread or by a kernel, and another thread watches them.
#ifndef YALI_KERNELS_LOGBOOK_H_
#define YALI_KERNELS_LOGBOOK_H_

#include "kernels/transfer.h"

namespace yali {

constexpr uint32_t kMaxSignatures = 1024;
constexpr uint64_t kUnheard = ~uint64_t{0};

// One transfer with a rank on another host.
struct Ticket {
  Signature ours;
  Signature theirs;  // Both words are kUnheard until the peer's has come.
  uint64_t number;
};

struct Pulse {
  uint64_t steps;  // Changes before anything else does, so a reader that sees it unchanged has read one state.
  uint64_t busy;
};

// In host memory. It starts as zeros.
struct Logbook {
  Pulse collectives;
  uint64_t calls;
  Signature call;
  uint64_t differs;  // Set once `signatures` has those of all ranks, which are not the same.
  Signature signatures[kMaxSignatures];

  uint64_t released;  // Until this is set, a stream that comes upon a failure stands still.

  Pulse transfers;
  uint64_t announced;  // Whether the peers have been sent the tickets.
  uint64_t awaited;    // On the host, 1 + the index of the ticket whose bytes are being waited for.
  uint64_t ticket_count;
  Ticket tickets[kMaxTransfers];
};

struct Entry {
  static constexpr uint32_t kMostSlips = 16;
  enum class Kind {
    kOpen,  // Begins the collective of the first slip, and puts its signature at `signatures`.
    kStep,
    kMatch,  // Compares the `count` signatures at `signatures`.
    kClose,
    kTickets,  // Makes the slips into the tickets from `first` to `count`.
    kShip,     // Begins the transfers of the first `count` tickets.
    kSettle,   // Ends them. On a GPU it first waits until they are settled.
    kNothing,  // On a GPU, a failure stops the stream here as at any entry.
  };

  Kind kind;
  uint32_t count = 0;
  uint32_t first = 0;
  Signature* signatures = nullptr;
  Signature slips[kMostSlips] = {};
};

// Each write follows all that its thread did before, and each read precedes all that its thread does after.
YALI_PORTABLE uint64_t Consult(const uint64_t& word) {
#ifdef __CUDA_ARCH__
  return *static_cast<const volatile uint64_t*>(&word);
#else
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
#endif
}

YALI_PORTABLE void Enter(uint64_t& word, uint64_t value) {
#ifdef __CUDA_ARCH__
  __threadfence_system();
  *static_cast<volatile uint64_t*>(&word) = value;
#else
  __atomic_store_n(&word, value, __ATOMIC_RELEASE);
#endif
}

YALI_PORTABLE Signature Consult(const Signature& from) { return {Consult(from.shape), Consult(from.count)}; }

YALI_PORTABLE void Enter(Signature& to, Signature value) {
  Enter(to.shape, value.shape);
  Enter(to.count, value.count);
}

YALI_PORTABLE void Beat(Pulse& pulse) { Enter(pulse.steps, Consult(pulse.steps) + 1); }

YALI_PORTABLE bool AllMatch(Logbook& book, const Signature* signatures, uint32_t ranks) {
  bool same = true;
  for (uint32_t rank = 1; rank < ranks; ++rank) same &= signatures[rank] == signatures[0];
  if (same) return true;
  if (Consult(book.differs) != 0) return false;
  for (uint32_t rank = 0; rank < ranks; ++rank) Enter(book.signatures[rank], signatures[rank]);
  Enter(book.differs, 1);
  return false;
}

// Whether the two ends of every transfer have told each other the same.
YALI_PORTABLE bool Settled(const Logbook& book) {
  const uint64_t count = Consult(book.ticket_count);
  for (uint64_t index = 0; index < count; ++index) {
    if (!(Consult(book.tickets[index].ours) == Consult(book.tickets[index].theirs))) return false;
  }
  return Consult(book.announced) != 0;
}

// False where ranks have made different calls, which the logbook then shows.
YALI_PORTABLE bool Record(Logbook& book, const Entry& entry) {
  Beat(entry.kind < Entry::Kind::kTickets ? book.collectives : book.transfers);
  switch (entry.kind) {
    case Entry::Kind::kOpen:
      *entry.signatures = entry.slips[0];
      Enter(book.call, entry.slips[0]);
      Enter(book.calls, Consult(book.calls) + 1);
      Enter(book.collectives.busy, 1);
      break;
    case Entry::Kind::kStep:
    case Entry::Kind::kNothing:
      break;
    case Entry::Kind::kMatch:
      return AllMatch(book, entry.signatures, entry.count);
    case Entry::Kind::kClose:
      Enter(book.collectives.busy, 0);
      break;
    case Entry::Kind::kTickets:
      for (uint32_t index = entry.first; index < entry.count; ++index) {
        Enter(book.tickets[index].ours, entry.slips[index - entry.first]);
        Enter(book.tickets[index].theirs, {kUnheard, kUnheard});
      }
      break;
    case Entry::Kind::kShip:
      Enter(book.announced, 0);
      Enter(book.awaited, 0);
      Enter(book.ticket_count, entry.count);
      Enter(book.transfers.busy, 1);
      break;
    case Entry::Kind::kSettle:
      Enter(book.transfers.busy, 0);
      break;
  }
  return true;
}

}  // namespace yali

#endif  // YALI_KERNELS_LOGBOOK_H_
