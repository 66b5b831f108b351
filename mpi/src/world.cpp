#include "mpi/src/world.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include "core/internal/fail.hpp"
#include "core/internal/system.hpp"

namespace spool::detail {
namespace {

/// MPI counts in int.
constexpr int64_t largest_message = int64_t{1} << 30;
/// The batch of a rank that is leaving.
constexpr int64_t after_the_last_batch = INT64_MAX;

/// Published by a rank that ends before its first exchange, and so has no other way to say it.
constexpr const char* farewell = "spool-rank-has-ended";

const std::thread::id main_thread = std::this_thread::get_id();

/// MPI must end on the thread that started it. A worker may be gone by then, so a thread of ours does both.
/// The result ends MPI.
std::function<void()> start_mpi() {
  const auto start = [] {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  };
  if (std::this_thread::get_id() == main_thread) return start(), [] { MPI_Finalize(); };
  std::promise<void> started;
  const std::future<void> has_started = started.get_future();
  const auto ending = std::make_shared<std::promise<void>>();
  const auto keeper = std::make_shared<std::thread>(
      [start, started = std::move(started), must_end = ending->get_future()]() mutable {
        start();
        started.set_value();
        must_end.wait();
        MPI_Finalize();
      });
  has_started.wait();
  return [ending, keeper] {
    ending->set_value();
    keeper->join();
  };
}

/// Whether `call` succeeded. A name that is missing, or a launcher without names, must not end the job.
template <class Call>
bool try_name_service(const Call& call) {
  // The versions of the standard differ in whose handler is called.
  std::pair<MPI_Comm, MPI_Errhandler> saved[] = {{MPI_COMM_WORLD, {}}, {MPI_COMM_SELF, {}}};
  for (auto& [communicator, handler] : saved) {
    MPI_Comm_get_errhandler(communicator, &handler);
    MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN);
  }
  char port[MPI_MAX_PORT_NAME] = "none";
  const int result = call(farewell, MPI_INFO_NULL, port);
  for (auto& [communicator, handler] : saved) {
    MPI_Comm_set_errhandler(communicator, handler);
    MPI_Errhandler_free(&handler);
  }
  return result == MPI_SUCCESS;
}

}  // namespace

uint64_t fingerprint(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

World& World::get() {
  // Never destroyed, since the end of the program needs it.
  static World& world = *new World();
  return world;
}

World::World() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (ended != 0) fail("mpi", "the program has already called MPI_Finalize");
  if (started == 0) end_mpi_ = start_mpi();
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  tickets_.resize(static_cast<size_t>(size_));
  counts_.resize(tickets_.size());
  starts_.resize(tickets_.size());
  // MPI_Finalize deletes this attribute first, whoever calls it.
  const auto on_delete = [](MPI_Comm /*self*/, int /*key*/, void* world, void* /*extra*/) {
    static_cast<World*>(world)->take_leave();
    return int{MPI_SUCCESS};
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, this);
  if (started != 0) return;
  // Starting MPI took all ranks, so all are here.
  join();
  call_at_exit(end);
}

bool World::join() noexcept {
  if (joined_) return true;
  // A communicator of its own keeps these messages apart from the program's.
  if (joining_ == MPI_REQUEST_NULL) MPI_Comm_idup(MPI_COMM_WORLD, &ranks_, &joining_);
  double last_look = MPI_Wtime();
  for (int done = 0; done == 0; MPI_Test(&joining_, &done, MPI_STATUS_IGNORE)) {
    if (MPI_Wtime() - last_look < 1) continue;
    if (try_name_service(MPI_Lookup_name)) return false;
    last_look = MPI_Wtime();
  }
  MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_ARE_FATAL);
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(ranks_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, &neighbours_);
  MPI_Comm_free(&machine);
  return joined_ = true;
}

void World::take_leave() noexcept {
  batch_ = after_the_last_batch;
  if (joined_) {
    meet(0);
  } else if (size_ > 1) {
    try_name_service(MPI_Publish_name);
  }
}

void World::end(int status) {
  int ended = 0;
  MPI_Finalized(&ended);
  if (ended != 0) return;
  const World& self = get();
  std::fflush(nullptr);
  if (status != 0 && self.size_ > 1) MPI_Abort(self.ranks_, status);
  self.end_mpi_();
}

void World::begin_batch(double share) {
  ++batch_;
  share_ = share;
}

Fault World::meet(uint64_t purpose, int64_t value) noexcept {
  if (!join()) return {"mpi", "a rank has ended its program before its first exchange"};
  const Ticket own{batch_, purpose, share_, value};
  const auto rank_of = [&](auto ticket) { return ticket - tickets_.begin(); };
  do {
    MPI_Allgather(&own, sizeof own, MPI_BYTE, tickets_.data(), sizeof own, MPI_BYTE, ranks_);
    bytes_ += int64_t{sizeof own};
    const auto latest = std::ranges::max_element(tickets_, {}, &Ticket::batch);
    if (latest->batch == batch_) continue;
    return {"mpi",
            latest->batch == after_the_last_batch ? "rank {} has ended its program"
                                                  : "rank {} has given up this batch, so all ranks do",
            rank_of(latest)};
  } while (std::ranges::any_of(tickets_, [&](const Ticket& ticket) { return ticket.batch < batch_; }));
  const auto other =
      std::ranges::find_if(tickets_, [&](const Ticket& ticket) { return ticket.purpose != purpose; });
  if (other == tickets_.end()) return {};
  return {"mpi",
          "ranks {} and {} are in different exchanges; all must make the same collective calls, on the same "
          "shapes, and backward() must reach the same parameters",
          rank_, rank_of(other)};
}

void World::meet_or_throw(const char* who, int64_t value) {
  if (const Fault fault = meet(fingerprint(who), value)) throw_fault(who, fault);
}

double World::weight() const noexcept {
  double total = 0;
  for (const Ticket& ticket : tickets_) total += ticket.share;
  return share_ > 0 ? share_ / total : 0;
}

int64_t World::largest_value() const noexcept { return std::ranges::max(tickets_, {}, &Ticket::value).value; }

void World::sum(void* values, int64_t count, DType dtype) noexcept {
  MPI_Datatype type = dtype == DType::f32 ? MPI_FLOAT : dtype == DType::f64 ? MPI_DOUBLE : MPI_INT64_T;
  const int64_t most = largest_message / size_of(dtype);
  for (int64_t done = 0; done < count; done += most) {
    MPI_Allreduce(MPI_IN_PLACE, static_cast<std::byte*>(values) + done * size_of(dtype),
                  static_cast<int>(std::min(most, count - done)), type, MPI_SUM, ranks_);
  }
  bytes_ += count * size_of(dtype);
}

void World::broadcast(void* data, int64_t bytes, int root) noexcept {
  for (int64_t done = 0; done < bytes; done += largest_message) {
    MPI_Bcast(static_cast<std::byte*>(data) + done, static_cast<int>(std::min(largest_message, bytes - done)),
              MPI_BYTE, root, ranks_);
  }
  bytes_ += root == rank_ ? bytes : 0;
}

int64_t World::gather(const int64_t* own, int64_t first, int64_t most, int64_t* all) noexcept {
  int total = 0;
  for (size_t r = 0; r < tickets_.size(); ++r) {
    starts_[r] = total;
    counts_[r] = static_cast<int>(std::clamp<int64_t>(tickets_[r].value - first, 0, most));
    total += counts_[r];
  }
  const int count = counts_[static_cast<size_t>(rank_)];
  MPI_Allgatherv(count > 0 ? own + first : own, count, MPI_INT64_T, all, counts_.data(), starts_.data(),
                 MPI_INT64_T, ranks_);
  bytes_ += count * int64_t{sizeof(int64_t)};
  return total;
}

}  // namespace spool::detail
