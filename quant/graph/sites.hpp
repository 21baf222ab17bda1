#pragma once

#include <stepgrad/nn/module/module.hpp>
#include <unordered_map>

namespace stepgrad::quant {

/// Names the ops of a forward pass so that the next pass gives them the same names: by the module
/// that ran each, and by how many of its kind that module has run before. Ops in hooks are counted
/// apart, so that a hook added later renames nothing.
class SiteNamer {
 public:
  explicit SiteNamer(const nn::Module& root);

  struct Site {
    std::string path, name;
    std::string key() const { return nn::join_path(path, name); }
  };
  /// The site of an op that has just run.
  Site next(const std::string& op);
  /// How many ops of the site's kind its module has run.
  int count_like(const Site& site) const;

 private:
  // One of these is made for every forward pass, so paths are spelled out only when needed.
  struct Place {
    const nn::Module* module;
    int parent;
    std::string name;
  };
  void add_places(const nn::Module& module, int parent, const std::string& name);
  std::optional<std::string> path_of(const nn::Module& module) const;

  std::vector<Place> places_;
  std::vector<int> by_module_;                   ///< The places, sorted by their module's address.
  std::unordered_map<std::string, int> counts_;  ///< By the key of the first site of each kind.
};

/// A quantizer is named for its site or its parameter, and then this.
inline constexpr const char* quantizer_suffix = "_fake_quant";

/// "add" for the first of its kind, then "add_1" and so on.
std::string numbered(std::string kind, int earlier);
/// The way back: "add" for "add" and for "add_1".
std::string_view kind_of(std::string_view site_name);

}  // namespace stepgrad::quant
