#include <stepgrad/nn/layers/normalization.hpp>
#include <stepgrad/quant/graph/sites.hpp>

namespace stepgrad::quant {

SiteNamer::SiteNamer(const nn::Module& root) {
  root.walk([&](const std::string& path, const nn::Module& module) {
    paths_.try_emplace(&module, path);
  });
}

SiteNamer::Site SiteNamer::next(const std::string& op) {
  // A module that is no part of the model, such as one made inside forward, counts as its caller.
  const nn::Call* call = nn::Call::current();
  while (call != nullptr && !paths_.contains(&call->module)) call = call->caller();
  Site site{"", op};
  if (call != nullptr) {
    site.path = paths_[&call->module];
    // An instance norm with running statistics is a batch norm in evaluation, at the same site.
    if (op == "batch_norm" && dynamic_cast<const nn::InstanceNormNd*>(&call->module) != nullptr)
      site.name = "instance_norm";
    if (!call->in_forward) site.name.insert(0, "hook_");
  }
  if (const int earlier = counts_[site.key()]++; earlier > 0)
    site.name += "_" + std::to_string(earlier);
  return site;
}

int SiteNamer::count_like(const Site& site) const {
  const auto found = counts_.find(Site{site.path, std::string(kind_of(site.name))}.key());
  return found == counts_.end() ? 0 : found->second;
}

std::string_view kind_of(std::string_view site_name) {
  const size_t last = site_name.find_last_not_of("0123456789");
  return last != std::string_view::npos && site_name[last] == '_' ? site_name.substr(0, last)
                                                                  : site_name;
}

}  // namespace stepgrad::quant
