// The three things that any executor does with a piece of a plan: stage it, combine it, unstage it.
//
// A Crew is the threads that do so together. It has
//   ForEach(n, f)                           calls f(team, i) for each i below n, perhaps at once. It may return before
//                                           the bytes have moved, but those of two calls move in order
// and f may give its team one of
//   Copy(from, to, bytes)                   from one address to Places
//   Reduce(from, to, bytes, math)           from Places to Places
#ifndef YALI_KERNELS_MOVES_H_
#define YALI_KERNELS_MOVES_H_

#include "kernels/work.h"

namespace yali {

// How this rank reaches every rank's buffers during one call.
struct Tables {
  Place* send;
  Place* recv;
  uint64_t* scalars;
};

constexpr int kNoRow = -1;

YALI_PORTABLE Operand Only(int rank, Operand operand) {
  operand.first = rank;
  operand.count = 1;
  return operand;
}

// Calls `function` for each index below `count` but `skipped`, so that no part of the crew is left idle by it.
template <typename Crew, typename Function>
YALI_PORTABLE void ForEachBut(const Crew& crew, int count, int skipped, const Function& function) {
  const bool skips = skipped >= 0 && skipped < count;
  crew.ForEach(skips ? count - 1 : count,
               [&](const auto& team, int index) { function(team, skips && index >= skipped ? index + 1 : index); });
}

// Copies this rank's input to `scratch`, but for `own_row`, which it will read from the buffer itself.
template <typename Crew>
YALI_PORTABLE void Stage(const Crew& crew, const Work& work, const Piece& piece, int rank, const Place* scratch,
                         int own_row) {
  ForEachBut(crew, work.plan.rows, own_row, [&](const auto& team, int index) {
    const Step step = work.plan.Reading(rank, index);
    if (!step.from.Has(rank)) return;
    team.Copy(work.send + piece.InBuffer(step.from), Places(scratch, Only(0, step.from), piece), piece.Bytes(step));
  });
}

// Copies this rank's results from `scratch` to `recv`, but for `own_row`, which it wrote to the buffer itself.
template <typename Crew>
YALI_PORTABLE void Unstage(const Crew& crew, const Work& work, const Piece& piece, int rank, const char* scratch,
                           const Place* recv, int own_row) {
  ForEachBut(crew, work.plan.rows, own_row, [&](const auto& team, int index) {
    const Step step = work.plan.Writing(rank, index);
    if (step.row == own_row || !step.to.Has(rank)) return;
    team.Copy(scratch + piece.InScratch(step.to), Places(recv, Only(0, step.to), piece), piece.Bytes(step));
  });
}

template <typename Crew>
YALI_PORTABLE void Combine(const Crew& crew, const Work& work, const Step& step, const Piece& piece,
                           const Tables& tables) {
  const uint64_t bytes = piece.Bytes(step);
  if (bytes == 0) return;
  const Places from(tables.send, step.from, piece);
  const Places to(tables.recv, step.to, piece);
  if (work.op == RedOp::kCopy) {
    crew.Copy(from[0], to, bytes);
  } else {
    crew.Reduce(from, to, bytes, Math{work.type, work.op, tables.scalars});
  }
}

// Combines rows `first`, `first + stride` and so on.
template <typename Crew>
YALI_PORTABLE void CombineRows(const Crew& crew, const Work& work, int first, int stride, const Piece& piece,
                               const Tables& tables) {
  const Plan& plan = work.plan;
  if (first >= plan.rows) return;
  const int rows = stride >= plan.rows ? 1 : (plan.rows - first + stride - 1) / stride;
  crew.ForEach(rows * plan.columns, [&](const auto& team, int index) {
    const int row = rows == 1 ? 0 : index / plan.columns;
    Combine(team, work, plan.At(first + row * stride, index - row * plan.columns), piece, tables);
  });
}

}  // namespace yali

#endif  // YALI_KERNELS_MOVES_H_
