#pragma once

// Values to and from JSON. A struct names its fields once, and that serves both directions:
//
//   void describe(Fields& field, Link& link) {
//     field("peer", link.peer);
//     field("lanes", link.lanes);
//   }
//
// An enum with `enum_names(Enum)` is spelt by name, any other by number. A type with `to_text` and
// `from_text` is text. An absent field keeps its default, an unknown one is ignored, and an
// unavailable Reading is {"unknown": REASON}.

#include <map>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "runtime/base/reading.hpp"
#include "runtime/json/json.hpp"

namespace gpulaunch {

template <class T>
Json encode(const T& value);
/// Throws Failure, naming `place` and the path below it: "gpus[1].name is 7, but must be text".
template <class T>
void decode(const Json& json, T& value, const std::string& place = "");

[[noreturn]] void reject_json(const Json& json, const std::string& place, std::string_view wanted);
size_t decode_name(const Json& json, const std::string& place,
                   std::span<const std::string_view> names);

class Fields {
 public:
  explicit Fields(Json& target) : target_(&target) {}
  Fields(const Json& source, std::string place) : source_(&source), place_(std::move(place)) {}

  template <class T>
  void operator()(std::string_view key, T& value) {
    if (target_ != nullptr) {
      Json member = encode(value);
      if (!member.is_null()) target_->set(key, std::move(member));
    } else if (const Json* member = source_->find(key)) {
      decode(*member, value, place_of(key));
    }
  }

  /// Numbers in rising order, as "0-191": a list of CPUs is otherwise most of a message.
  void ranges(std::string_view key, std::vector<int>& numbers);

  /// The object being read, or null while writing.
  [[nodiscard]] const Json* source() const { return source_; }
  [[nodiscard]] std::string place_of(std::string_view key) const;

 private:
  Json* target_ = nullptr;
  const Json* source_ = nullptr;
  std::string place_;
};

template <class T, template <class...> class Template>
inline constexpr bool is_instance = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_instance<Template<Arguments...>, Template> = true;

template <class T>
concept NamedEnum = requires(T value) {
  enum_names(value);
};

template <class T>
concept SpeltAsText = requires(T value) {
  from_text(to_text(value), value);
};

template <class T>
Json encode(const T& value) {
  if constexpr (std::is_same_v<T, Json>) {
    return value;
  } else if constexpr (std::is_same_v<T, bool> || std::is_floating_point_v<T>) {
    return Json(value);
  } else if constexpr (NamedEnum<T>) {
    return encode(enum_names(value)[static_cast<size_t>(value)]);
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return Json(static_cast<int64_t>(value));
  } else if constexpr (SpeltAsText<T>) {
    return Json(to_text(value));
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    return Json(std::string(value));
  } else if constexpr (is_instance<T, std::optional>) {
    return value ? encode(*value) : Json();
  } else if constexpr (is_instance<T, std::variant>) {
    if (const auto* answer = known(value)) return encode(*answer);
    return Json().set("unknown", encode(std::get<Unavailable>(value).reason));
  } else if constexpr (is_instance<T, std::vector>) {
    Json::Array array;
    array.reserve(value.size());
    for (const auto& element : value) array.push_back(encode(element));
    return Json(std::move(array));
  } else if constexpr (is_instance<T, std::map>) {
    Json::Object object;
    for (const auto& [key, member] : value) object.emplace_back(key, encode(member));
    return Json(std::move(object));
  } else {
    Json object(Json::Object{});
    Fields fields(object);
    describe(fields, const_cast<T&>(value));  // Only read: the same function also fills values.
    return object;
  }
}

template <class T>
const T& expect_json(const Json& json, const std::string& place, std::string_view wanted) {
  const T* value = json.as<T>();
  if (value == nullptr) reject_json(json, place, wanted);
  return *value;
}

template <class T>
void decode(const Json& json, T& value, const std::string& place) {
  if constexpr (std::is_same_v<T, Json>) {
    value = json;
  } else if constexpr (std::is_same_v<T, bool>) {
    value = expect_json<bool>(json, place, "true or false");
  } else if constexpr (std::is_floating_point_v<T>) {
    const auto* whole = json.as<int64_t>();
    value = whole ? static_cast<T>(*whole) : expect_json<double>(json, place, "a number");
  } else if constexpr (NamedEnum<T>) {
    value = static_cast<T>(decode_name(json, place, enum_names(value)));
  } else if constexpr (std::is_enum_v<T>) {
    std::underlying_type_t<T> number{};
    decode(json, number, place);
    value = static_cast<T>(number);
  } else if constexpr (std::is_integral_v<T>) {
    const int64_t number = expect_json<int64_t>(json, place, "a whole number");
    if (!std::in_range<T>(number)) reject_json(json, place, number < 0 ? "0 or more" : "smaller");
    value = static_cast<T>(number);
  } else if constexpr (SpeltAsText<T>) {
    from_text(expect_json<std::string>(json, place, "text in quotes"), value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = expect_json<std::string>(json, place, "text in quotes");
  } else if constexpr (is_instance<T, std::optional>) {
    value.reset();
    if (!json.is_null()) decode(json, value.emplace(typename T::value_type{}), place);
  } else if constexpr (is_instance<T, std::variant>) {
    const Json* reason = json.find("unknown");
    if (reason == nullptr && !json.is_null())
      return decode(json, value.template emplace<1>(), place);
    auto& unavailable = value.template emplace<Unavailable>();
    if (reason != nullptr) decode(*reason, unavailable.reason, place + ".unknown");
  } else if constexpr (is_instance<T, std::vector>) {
    value.clear();
    for (const Json& element : expect_json<Json::Array>(json, place, "a list in [ ]")) {
      const std::string element_place = place + '[' + std::to_string(value.size()) + ']';
      decode(element, value.emplace_back(), element_place);
    }
  } else if constexpr (is_instance<T, std::map>) {
    value.clear();
    const Fields fields(json, place);
    for (const auto& [key, member] : expect_json<Json::Object>(json, place, "an object in { }")) {
      decode(member, value[key], fields.place_of(key));
    }
  } else {
    expect_json<Json::Object>(json, place, "an object in { }");
    Fields fields(json, place);
    describe(fields, value);
  }
}

template <class T>
T decode_text(std::string_view text) {
  T value{};
  decode(Json::parse(text), value);
  return value;
}

}  // namespace gpulaunch
