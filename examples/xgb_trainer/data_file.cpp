#include "data_file.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "encoding.hpp"
#include "input_error.hpp"

namespace xgb_trainer {

namespace fs = std::filesystem;

std::string read_text(const std::string& path, int world_size) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::is_directory(status)) throw InputError("it is a folder", "name one CSV file");
  if (fs::is_other(status) && world_size > 1) {
    throw InputError("it is a pipe or a device, which only one rank can read", "save it as a file");
  }
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError(std::strerror(errno), "name a file that every node can read");
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return decode_text(std::move(bytes).str());
}

void check_model_path(const std::string& model_path, const std::string& data_path) {
  std::error_code ignored;
  const fs::path model = fs::absolute(model_path);
  const fs::path target = fs::exists(model, ignored) ? model : model.parent_path() / ".";
  std::string problem;
  if (fs::is_directory(model, ignored)) {
    problem = "it is a folder";
  } else if (fs::equivalent(model, data_path, ignored)) {
    problem = "it is the data file";
  } else if (::access(target.c_str(), W_OK) != 0) {
    problem = std::strerror(errno);
  }
  if (problem.empty()) return;
  throw InputError("cannot save the model to " + model.string() + ": " + problem,
                   "name another file with --model");
}

}  // namespace xgb_trainer
