// Averages the ranks' gradients, each weighted by its rank's share of the samples.
// Run it as `yali-launch -n 3 ./weighted_mean`.
#include <algorithm>
#include <cstdio>
#include <yali/yali.hpp>

int main() {
  try {
    // This program touches the buffer itself, so it asks for host memory even where there is a GPU.
    const auto comm = yali::Communicator::FromEnv(yali::Config(YALI_DEVICE_HOST));

    const int samples = comm.rank() == 0 ? 64 : 32;
    int all_samples = 0;
    comm.AllReduce(&samples, &all_samples, 1, yaliSum);

    yali::Buffer<float> gradient = comm.Allocate<float>(1000);
    std::fill_n(gradient.data(), gradient.size(), static_cast<float>(comm.rank()));
    const float weight = static_cast<float>(samples) / static_cast<float>(all_samples);
    comm.AllReduce(gradient.data(), gradient.data(), gradient.size(), comm.PreMulSum(weight));

    std::printf("rank %d: the mean over %d samples is %g\n", comm.rank(), all_samples, gradient.data()[0]);
    return 0;
  } catch (const yali::Error& error) {
    std::fprintf(stderr, "giving up: %s\n", error.what());
    for (const int rank : error.ranks()) std::fprintf(stderr, "rank %d is to blame\n", rank);
    return 1;
  }
}
