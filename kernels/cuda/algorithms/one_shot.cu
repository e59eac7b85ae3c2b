// The one-shot kernel, for small calls between spinning kernels. one_shot_exchange.cuh has its protocol.
#include "kernels/cuda/algorithms/spin.h"
#include "kernels/cuda/primitives/one_shot_launch.cuh"

namespace yali {
namespace {

// The code of every type and op is repeated for each segment of a span. With longer spans than these, this kernel was
// measured to be slower.
using Shapes = OneShotShapes<4>;

template <typename Shape>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    OneShotKernel(const __grid_constant__ SpinView view, const __grid_constant__ CollectiveOp call,
                  const __grid_constant__ OneShotArgs args) {
  AwaitPreviousKernel();
  ExchangeOneShot<Shape>(view, call, args, [](LLTransfer<Shape>& transfer, uint32_t at, const uint64_t* scalars) {
    transfer.WriteResult(at, scalars);
  });
}

template <typename Shape>
cudaError_t LaunchExchange(const SpinView& view, const CollectiveOp& call, const OneShotArgs& args,
                           cudaStream_t stream) {
  const Grid grid = OneShotGrid(view, args.lanes, args.bytes, Shape::kSpanBytes, stream);
  return LaunchKernel(OneShotKernel<Shape>, grid, view, call, args);
}

}  // namespace

cudaError_t LoadOneShotKernel(SpinView& view) {
  const cudaError_t error = Shapes::Load(view, []<typename Shape>(Shape) { return OneShotKernel<Shape>; });
  return error != cudaSuccess ? error : LoadKernels(&view.overlaps, OneShotKernel<UnalignedShape>);
}

cudaError_t LaunchOneShot(const SpinView& view, const CollectiveOp& call, cudaStream_t stream) {
  const OneShotArgs args = OneShotArgsOf(view, call);
  if (args.whole_bytes != args.bytes) return LaunchExchange<UnalignedShape>(view, call, args, stream);
  return Shapes::Choose(view, call, 0,
                        [&]<typename Shape>(Shape) { return LaunchExchange<Shape>(view, call, args, stream); });
}

cudaError_t LaunchHeaderRound(const SpinView& view, const CollectiveOp& call, bool last, cudaStream_t stream) {
  OneShotArgs args{};
  args.lanes = 1;
  args.counts_as_call = last;
  return LaunchExchange<UnalignedShape>(view, call, args, stream);
}

}  // namespace yali
