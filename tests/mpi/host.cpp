// For endings.sh: `host CASE` is a program that starts MPI itself, or first uses it on a worker thread.
#include <spool/mpi.hpp>
#include <spool/spool.hpp>

#include <mpi.h>

#include <iostream>
#include <thread>

using namespace spool;

namespace {

void print_sum() {
  try {
    const auto total = mpi::sum(ones({})).item<int64_t>();
    std::cout << "the sum is " << total << std::endl;
  } catch (const Error& error) {
    std::cout << error.what() << std::endl;
  }
}

int say_which_thread_ends(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*extra*/) {
  int is_starter = 0;
  MPI_Is_thread_main(&is_starter);
  std::cout << (is_starter != 0 ? "ended by its starter" : "ended by another thread") << std::endl;
  return MPI_SUCCESS;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view name = argc == 2 ? argv[1] : "";
  if (name == "worker") {
    std::thread(print_sum).join();
    int key = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, say_which_thread_ends, &key, nullptr);
    return MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  }
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (name == "one_asks") {
    if (rank == 1) std::cout << "rank " << mpi::rank() << " of " << mpi::size() << std::endl;
    MPI_Barrier(MPI_COMM_WORLD);
  } else {
    if (name != "leave_first") print_sum();
    if (mpi::rank() == 0 || name == "stay") print_sum();
  }
  return MPI_Finalize();
}
