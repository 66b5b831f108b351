// Where tests find the project's files, and where they put their own.
#pragma once
#include <string>

namespace spool::test {

/// The full path of a file of the source tree, such as "docs/reference/ops.md".
std::string source_path(const std::string& relative);

/// A new, empty folder that is removed with all that it holds at the end of the scope.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace spool::test
