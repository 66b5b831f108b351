// Needs spool::io and each of its dependencies.
#include <spool/io.hpp>
#include <spool/spool.hpp>

#include <fstream>

int main() {
  using namespace spool;
  std::ofstream("table.csv") << "x,y\n1.5,a\n2.5,b\n";
  io::save_safetensors("labels.safetensors", {{"y", io::load_csv("table.csv", {.target = "y"}).labels}});
  return io::load_safetensors("labels.safetensors").at("y").numel() == 2 ? 0 : 1;
}
