// Json, on nlohmann's library.
#include "tools/common/json.h"

#include <nlohmann/json.hpp>

namespace yali::tools {

using Tree = nlohmann::ordered_json;

struct Json::Value {
  Tree tree;
};

Json::Json(Value value) : value_(std::make_shared<const Value>(std::move(value))) {}
Json::Json() : Json(Value{Tree()}) {}
Json::Json(bool value) : Json(Value{Tree(value)}) {}
Json::Json(int value) : Json(Value{Tree(value)}) {}
Json::Json(uint64_t value) : Json(Value{Tree(value)}) {}
Json::Json(double value) : Json(Value{Tree(value)}) {}
Json::Json(const char* value) : Json(std::string(value)) {}
Json::Json(const std::string& value) : Json(Value{Tree(value)}) {}

Json Json::Object(const std::vector<std::pair<std::string, Json>>& members) {
  Tree tree = Tree::object();
  for (const auto& [name, member] : members) tree[name] = member.value_->tree;
  return Json(Value{std::move(tree)});
}

Json Json::Array(const std::vector<Json>& items) {
  Tree tree = Tree::array();
  for (const Json& item : items) tree.push_back(item.value_->tree);
  return Json(Value{std::move(tree)});
}

Json Json::Parse(std::string_view text) { return Json(Value{Tree::parse(text)}); }

Json Json::operator[](const std::string& member) const { return Json(Value{value_->tree.at(member)}); }

std::vector<Json> Json::Items() const {
  std::vector<Json> items;
  for (const Tree& item : value_->tree.get_ref<const Tree::array_t&>()) items.push_back(Json(Value{item}));
  return items;
}

std::string Json::Text() const { return value_->tree.get<std::string>(); }
double Json::Number() const { return value_->tree.get<double>(); }
int Json::Integer() const { return value_->tree.get<int>(); }
bool Json::Boolean() const { return value_->tree.get<bool>(); }
bool Json::IsNull() const { return value_->tree.is_null(); }

std::string Json::Dump() const {
  // Variables and host names need not be UTF-8.
  return value_->tree.dump(-1, ' ', false, Tree::error_handler_t::replace);
}

}  // namespace yali::tools
