// LayerNorm forward and backward on rows that are split over MPI ranks.
//   mpicxx -std=c++17 -O2 -I<normkit>/include tensor_parallel.cpp && mpirun -n 2 ./a.out
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <normkit/shards.hpp>
#include <random>
#include <vector>

namespace nk = normkit;

namespace {

// Every rank merges in the same order, so all of them get the same bits.
template <class Value> void merge_over_ranks(std::vector<Value>& values, int ranks) {
  std::vector<Value> all(values.size() * ranks);
  const int bytes = static_cast<int>(values.size() * sizeof(Value));
  MPI_Allgather(values.data(), bytes, MPI_BYTE, all.data(), bytes, MPI_BYTE, MPI_COMM_WORLD);
  std::fill(values.begin(), values.end(), Value{});
  for (std::size_t k = 0; k < all.size(); ++k) {
    values[k % values.size()] = nk::merge(values[k % values.size()], all[k]);
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0, ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  // Each rank holds whole rows here only to check its part. The mean is large on purpose.
  constexpr std::size_t tokens = 16, hidden = 1000;
  std::mt19937 engine(1);
  std::normal_distribution<float> gaussian;
  std::vector<float> x(tokens * hidden), dy(x.size()), y(x.size()), dx(x.size());
  for (float& value : x) value = 10000 + gaussian(engine);
  for (float& value : dy) value = gaussian(engine);
  constexpr nk::LayerNorm<float> norm{1e-5};
  const auto whole = [&](std::vector<float>& v) { return nk::view(v.data(), {tokens, hidden}); };
  norm(whole(x), nk::none, nk::none, whole(y));
  norm.backward()(whole(dy), whole(x), nk::none, whole(dx), nk::none, nk::none);

  // Unequal shards: later ranks get more columns.
  const auto start_of = [&](int r) { return hidden * r * r / ranks / ranks; };
  const auto shard = [&](std::vector<float>& v) {
    return nk::view(v.data() + start_of(rank), {tokens, start_of(rank + 1) - start_of(rank)},
                    {hidden, 1});
  };
  std::vector<float> sharded_y = y, sharded_dx = dx;
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (i % hidden >= start_of(rank) && i % hidden < start_of(rank + 1))
      sharded_y[i] = sharded_dx[i] = NAN;
  }

  std::vector<nk::Moments> moments(tokens);
  nk::partial_moments(norm, shard(x), moments);
  merge_over_ranks(moments, ranks);
  norm(shard(x), nk::none, nk::none, shard(sharded_y), nk::merged(moments));

  std::vector<nk::GradientSums> sums(tokens);
  nk::partial_sums(norm.backward(), shard(dy), shard(x), nk::none, moments, sums);
  merge_over_ranks(sums, ranks);
  norm.backward()(shard(dy), shard(x), nk::none, shard(sharded_dx), nk::none, nk::none,
                  nk::merged(moments, sums));

  int wrong = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    wrong +=
        std::abs(sharded_y[i] - y[i]) <= 2e-6 && std::abs(sharded_dx[i] - dx[i]) <= 2e-6 ? 0 : 1;
  }
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0)
    std::printf("%d ranks: %d of %zu results are over 2e-6 from the unsharded ones.\n", ranks,
                wrong, x.size());
  MPI_Finalize();
  return wrong == 0 ? 0 : 1;
}
