#pragma once
#include <thread>

namespace spool::test {

/// For std::jthread, which libc++ lacks.
struct JoinedThread : std::thread {
  using std::thread::thread;
  JoinedThread(JoinedThread&&) = default;
  JoinedThread& operator=(JoinedThread&&) = default;
  ~JoinedThread() {
    if (joinable()) join();
  }
};

}  // namespace spool::test
