#pragma once

#include <string>

namespace xgb_trainer {

/// A whole file as UTF-8. Every rank reads it, so with several it may not be a pipe.
/// Throws InputError.
std::string read_text(const std::string& path, int world_size);

/// Throws InputError now, rather than after the training, if the model cannot be saved there.
void check_model_path(const std::string& model_path, const std::string& data_path);

}  // namespace xgb_trainer
