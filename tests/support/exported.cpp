#include "tests/support/exported.hpp"

#include <dlfcn.h>

#include <array>
#include <cstdlib>

#include "core/internal/tensor_impl.hpp"
#include "tests/support/files.hpp"

namespace spool::test {
namespace {

constexpr uint64_t state_guard = 0x0123456789ABCDEF;

}  // namespace

Verdict succeeds_in(const std::string& folder, const std::string& command) {
  const std::string line = "cd '" + folder + "' && { " + command + "; } >log 2>&1";
  return {std::system(line.c_str()) == 0 ? ""
                                         : command + ":\n" + read_bytes(folder + "/log").substr(0, 3000)};
}

std::string c_compiler() { return SPOOL_C_COMPILER; }

Exported::Exported(const std::vector<NamedStep>& steps, ExportOptions options, const std::string& flags)
    : name_(options.name) {
  options.directory = folder.path();
  report = export_c(steps, options);
  const Verdict built =
      succeeds_in(folder.path(), c_compiler() + " " + strict_c_flags + " " + flags +
                                     SPOOL_C_SANITIZERS " -shared -fPIC -o model.so " + name_ + ".c -lm");
  if (!built) throw Error(built.complaint);
  library_ = dlopen((folder / "model.so").c_str(), RTLD_NOW);
  if (library_ == nullptr) throw Error(dlerror());
  state_.assign(static_cast<size_t>(report.state_bytes) / sizeof(uint64_t) + 1, state_guard);
  init();
}

Exported::~Exported() { dlclose(library_); }

template <class Result, class... Arguments>
Result Exported::call(const std::string& function, Arguments... arguments) {
  void* address = dlsym(library_, (name_ + "_" + function).c_str());
  if (address == nullptr) throw Error("the model has no function " + function);
  return reinterpret_cast<Result (*)(void*, Arguments...)>(address)(state_.data(), arguments...);
}

void Exported::init() { call<void>("init"); }
void Exported::set_lr(double lr) { call<void>("set_lr", lr); }
int Exported::save(const model_flash& flash) { return call<int>("save", &flash); }
int Exported::load(const model_flash& flash) { return call<int>("load", &flash); }

int Exported::run(const std::string& step, const std::vector<Tensor>& arguments) {
  // A C function takes no notice of pointers beyond its own.
  std::array<void*, 20> addresses{};
  for (size_t i = 0; i < arguments.size(); ++i) addresses.at(i) = detail::impl(arguments[i]).data();
  const int status = std::apply([&](auto... address) { return call<int>(step, address...); }, addresses);
  if (state_.back() != state_guard) throw Error(step + " wrote past its state");
  return status;
}

Tensor Exported::find(const std::string& name) {
  size_t count = 0;
  const auto* values = static_cast<const float*>(call<const void*>("find", name.c_str(), &count));
  return values == nullptr ? Tensor() : floats({values, values + count});
}

std::string Exported::state() const {
  return {reinterpret_cast<const char*>(state_.data()), static_cast<size_t>(report.state_bytes)};
}

std::string Exported::source() const { return read_bytes(folder / (name_ + ".c")); }

}  // namespace spool::test
