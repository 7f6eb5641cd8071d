#pragma once

// A JSON tree that is cheap to include. nlohmann/json parses and prints it, in json.cpp alone.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace gpulaunch {

class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;  // In the order written.
  using Value = std::variant<std::monostate, bool, int64_t, double, std::string, Array, Object>;

  Json();
  explicit Json(Value value);
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  /// Throws Failure with the line and column, or if it nests deeper than 64. Skips a BOM.
  static Json parse(std::string_view text);
  /// One line. Bytes that are not UTF-8 become U+FFFD.
  [[nodiscard]] std::string compact() const;
  /// Indented, with a final newline.
  [[nodiscard]] std::string pretty() const;

  /// The value, or null if it is of another kind.
  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&value_);
  }
  [[nodiscard]] bool is_null() const { return value_.index() == 0; }
  /// A member, or null if there is none or this is no object.
  [[nodiscard]] const Json* find(std::string_view key) const;
  /// Adds or replaces a member, making this an object first if it is not one.
  Json& set(std::string_view key, Json member);

 private:
  Value value_;
};

}  // namespace gpulaunch
