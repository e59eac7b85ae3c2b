// The host's part of a one-shot call: it computes the kernel's arguments, and chooses the kernel's shape and grid.
// one_shot_exchange.cuh has the protocol.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_ONE_SHOT_LAUNCH_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_ONE_SHOT_LAUNCH_CUH_

#include "kernels/cuda/primitives/one_shot_exchange.cuh"

namespace yali {

inline OneShotArgs OneShotArgsOf(const SpinView& view, const CollectiveOp& call) {
  const int rank = view.gpu.rank;
  const auto [readers, writers] = OneShotPeersOf(call.plan, rank);
  OneShotArgs args{};
  args.own_index = kMaxOneShotGpuRanks;
  for (int index = 0; index < readers.count; ++index) {
    const char* const block = call.send + index * readers.stride;
    if (const int reader = readers.first + index; reader != rank) {
      args.pushes[args.push_count++] = {block, LLBufferOf(view, reader, rank)};
    } else {
      args.own_block = block;
      args.own_index = rank - writers.first;
    }
  }
  args.one_block = readers.stride == 0;
  args.writers = writers;
  args.peer_writers = writers.count - (args.own_index < writers.count ? 1 : 0);
  args.incoming = LLBufferOf(view, rank, writers.first);
  args.bytes = static_cast<uint32_t>(call.plan.block_bytes);
  const uint64_t bits =
      reinterpret_cast<uintptr_t>(call.send) | reinterpret_cast<uintptr_t>(call.recv) | readers.stride | writers.stride;
  args.whole_bytes = bits % kWordBytes == 0 ? args.bytes / kWordBytes * kWordBytes : 0;
  args.lanes = call.schedule.lanes;
  args.counts_as_call = true;
  return args;
}

// Returns `visit(shape)` for the shape with spans of one segment, and with room for 2, 4 or 8 ranks as needed.
template <typename Visitor>
cudaError_t VisitShortShape(const SpinView& view, const Visitor& visit) {
  if (view.gpu.size <= 2) return visit(OneShotShape<2, 1>{});
  return view.gpu.size <= 4 ? visit(OneShotShape<4, 1>{}) : visit(OneShotShape<kMaxOneShotGpuRanks, 1>{});
}

// The shapes of one kernel, for blocks of whole words. They are the short ones, and those with longer spans in which a
// thread holds at most kMaxWords words of all ranks together.
template <int kMaxWords>
struct OneShotShapes {
  // Loads `kernel_of(shape)` for each shape that Choose may pick.
  template <typename KernelOf>
  static cudaError_t Load(SpinView& view, const KernelOf& kernel_of) {
    return VisitShortShape(view, [&](auto shortest) {
      return Lengthen(
          shortest, [&](auto shape) { return LoadKernels(&view.overlaps, kernel_of(shape)) == cudaSuccess; },
          [&](auto shape) { return LoadKernels(&view.overlaps, kernel_of(shape)); });
    });
  }

  // Returns `use(shape)` for the shortest span with which the grid covers the block in one pass, or else for the
  // longest span. A span's size must divide `unit_bytes`, so 0 allows any.
  template <typename Use>
  static cudaError_t Choose(const SpinView& view, const CollectiveOp& call, uint64_t unit_bytes, const Use& use) {
    const uint64_t warps = Least(call.schedule.lanes, view.max_thread_blocks) * (kDataThreads / kWarp);
    const auto too_short = [&]<typename Shape>(Shape) {
      return call.plan.block_bytes > warps * Shape::kSpanBytes && unit_bytes % (2 * Shape::kSpanBytes) == 0;
    };
    return VisitShortShape(view, [&](auto shortest) { return Lengthen(shortest, too_short, use); });
  }

 private:
  // Doubles the span while there is a longer one and `go_on(shape)`, and returns `use` of the last shape.
  template <typename Shape, typename GoOn, typename Use>
  static cudaError_t Lengthen(Shape shape, const GoOn& go_on, const Use& use) {
    if constexpr (2 * Shape::kRanks * Shape::kSegments <= kMaxWords) {
      if (go_on(shape)) return Lengthen(OneShotShape<Shape::kRanks, 2 * Shape::kSegments>{}, go_on, use);
    }
    return use(shape);
  }
};

// Returns a grid with a warp for each span of `bytes`, as far as there is room.
inline Grid OneShotGrid(const SpinView& view, uint32_t lanes, uint64_t bytes, uint64_t span_bytes,
                        cudaStream_t stream) {
  const unsigned blocks = Least(lanes, view.max_thread_blocks);
  const uint64_t data_threads = DivideUp(bytes, span_bytes * blocks) * kWarp;
  return SpinGrid(view, blocks, static_cast<unsigned>(Least<uint64_t>(kWarp + data_threads, kBlockThreads)), stream);
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_ONE_SHOT_LAUNCH_CUH_
