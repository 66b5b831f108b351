// A program of its own, since it matters which thread is the first to use the library.
#include <sched.h>

#include <spool/spool.hpp>

#include <cstdlib>
#include <thread>

int main(int argc, char** argv) {
  // With an argument it is the control: what a process that never pins a thread is allowed.
  if (argc > 1) {
    spool::set_num_threads(2);
    return spool::get_num_threads();
  }
  const int allowed = WEXITSTATUS(std::system(std::string("'").append(argv[0]).append("' control").c_str()));
  std::thread([&] {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(sched_getcpu(), &cores);
    sched_setaffinity(0, sizeof cores, &cores);
    spool::matmul(spool::ones({256, 256}), spool::ones({256, 256}));
  }).join();
  spool::set_num_threads(2);
  return spool::get_num_threads() == allowed ? 0 : 1;
}
