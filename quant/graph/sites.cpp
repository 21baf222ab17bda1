#include <algorithm>
#include <numeric>
#include <stepgrad/nn/layers/normalization.hpp>
#include <stepgrad/quant/graph/sites.hpp>

namespace stepgrad::quant {

SiteNamer::SiteNamer(const nn::Module& root) {
  places_.reserve(32);
  add_places(root, -1, {});
  by_module_.resize(places_.size());
  std::iota(by_module_.begin(), by_module_.end(), 0);
  // A shared module goes by the first of its paths.
  std::sort(by_module_.begin(), by_module_.end(), [&](int a, int b) {
    return places_[a].module == places_[b].module
               ? a < b
               : std::less()(places_[a].module, places_[b].module);
  });
}

void SiteNamer::add_places(const nn::Module& module, int parent, const std::string& name) {
  const int index = static_cast<int>(places_.size());
  places_.push_back({&module, parent, name});
  for (const auto& [child_name, child] : module.named_children())
    add_places(*child, index, child_name);
}

std::optional<std::string> SiteNamer::path_of(const nn::Module& module) const {
  const auto found = std::partition_point(by_module_.begin(), by_module_.end(), [&](int i) {
    return std::less()(places_[i].module, &module);
  });
  if (found == by_module_.end() || places_[*found].module != &module) return {};
  std::string path;
  for (int i = *found; i > 0; i = places_[i].parent) path = nn::join_path(places_[i].name, path);
  return path;
}

SiteNamer::Site SiteNamer::next(const std::string& op) {
  // A module that is no part of the model, such as one made inside forward, counts as its caller.
  const nn::Call* call = nn::Call::current();
  std::optional<std::string> path;
  while (call != nullptr && !(path = path_of(call->module))) call = call->caller();
  Site site{std::move(path).value_or(""), op};
  if (call != nullptr) {
    // An instance norm with running statistics is a batch norm in evaluation, at the same site.
    if (op == "batch_norm" && dynamic_cast<const nn::InstanceNormNd*>(&call->module) != nullptr)
      site.name = "instance_norm";
    if (!call->in_forward) site.name.insert(0, "hook_");
  }
  const int earlier = counts_[site.key()]++;
  site.name = numbered(std::move(site.name), earlier);
  return site;
}

int SiteNamer::count_like(const Site& site) const {
  const auto found = counts_.find(Site{site.path, std::string(kind_of(site.name))}.key());
  return found == counts_.end() ? 0 : found->second;
}

std::string numbered(std::string kind, int earlier) {
  if (earlier > 0) kind += "_" + std::to_string(earlier);
  return kind;
}

std::string_view kind_of(std::string_view site_name) {
  const size_t last = site_name.find_last_not_of("0123456789");
  return last != std::string_view::npos && site_name[last] == '_' ? site_name.substr(0, last)
                                                                  : site_name;
}

}  // namespace stepgrad::quant
