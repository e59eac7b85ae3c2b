// An immutable JSON value. It keeps the JSON library, which is slow to compile, in one translation unit.
#ifndef YALI_TOOLS_COMMON_JSON_H_
#define YALI_TOOLS_COMMON_JSON_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace yali::tools {

class Json {
 public:
  // NOLINTBEGIN(google-explicit-constructor): so that an object reads as a list of pairs.
  Json();  // null
  Json(bool value);
  Json(int value);
  Json(uint64_t value);
  Json(double value);
  Json(const char* value);
  Json(const std::string& value);
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  // NOLINTEND(google-explicit-constructor)

  static Json Object(const std::vector<std::pair<std::string, Json>>& members);
  static Json Array(const std::vector<Json>& items);

  // An array of `convert(item)` for each item.
  template <typename Items, typename Convert>
  static Json Array(const Items& items, Convert convert) {
    std::vector<Json> converted;
    converted.reserve(items.size());
    for (const auto& item : items) converted.push_back(convert(item));
    return Array(converted);
  }

  // These throw if the text is not JSON, the member is missing, or the value is of another kind.
  static Json Parse(std::string_view text);
  Json operator[](const std::string& member) const;
  std::vector<Json> Items() const;
  std::string Text() const;
  double Number() const;
  int Integer() const;
  bool Boolean() const;

  bool IsNull() const;
  // One line, so that a launcher cannot mix it with another rank's output.
  std::string Dump() const;

 private:
  struct Value;
  explicit Json(Value value);

  std::shared_ptr<const Value> value_;
};

}  // namespace yali::tools

#endif  // YALI_TOOLS_COMMON_JSON_H_
