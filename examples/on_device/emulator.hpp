// Builds the firmware around an exported model, and runs it on an emulated Cortex-M4F.
#pragma once
#include <string>
#include <vector>

#include "examples/on_device/firmware/records.h"

namespace example {

struct DeviceRun {
  outcome results;
  std::vector<float> losses;
};

/// Runs a program in the folder, and throws unless it succeeds.
void run_in(const std::string& folder, std::vector<std::string> command);

/// `folder` holds net.h and net.c, and gets app.elf and the firmware's files.
DeviceRun run_on_device(const std::string& folder, const std::vector<sample>& stream,
                        const std::vector<sample>& test);

}  // namespace example
