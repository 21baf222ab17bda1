#include <cxxabi.h>

#include <cstdlib>
#include <ostream>
#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::nn {
namespace {

std::string describe(const Module& module, const std::string& indent) {
  std::string text = module.type_name() + "(" + module.extra_repr();
  for (const auto& [name, child] : module.named_children()) {
    text.append("\n").append(indent).append("  (").append(name).append("): ");
    text += describe(*child, indent + "  ");
  }
  return text + (module.named_children().empty() ? ")" : "\n" + indent + ")");
}

}  // namespace

std::string Module::type_name() const {
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(typeid(*this).name(), nullptr, nullptr, nullptr), &std::free);
  const std::string full = demangled ? demangled.get() : typeid(*this).name();
  const size_t scope = full.rfind("::", full.find('<'));
  return scope == std::string::npos ? full : full.substr(scope + 2);
}

std::string to_string(const Module& module) { return describe(module, ""); }

std::ostream& operator<<(std::ostream& stream, const Module& module) {
  return stream << to_string(module);
}

}  // namespace stepgrad::nn
