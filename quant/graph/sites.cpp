#include <algorithm>
#include <stepgrad/nn/layers/normalization.hpp>
#include <stepgrad/quant/graph/sites.hpp>

namespace stepgrad::quant {

SiteNamer::Site SiteNamer::next(const std::string& op) {
  // A module that is no part of the model, such as one made inside forward, counts as its caller.
  const nn::Call* call = nn::Call::current();
  std::optional<std::string> path;
  while (call != nullptr && !(path = root_.path_to(call->module))) call = call->caller();
  const nn::Module* module = call != nullptr ? &call->module : &root_;
  // An instance norm with running statistics is a batch norm in evaluation, at the same site.
  const bool stands_in =
      op == "batch_norm" && dynamic_cast<const nn::InstanceNormNd*>(module) != nullptr;
  const std::string name = stands_in ? "instance_norm" : op;
  Site site{path.value_or(""), call == nullptr || call->in_forward ? name : "hook_" + name};

  const auto seen = std::find_if(counts_.rbegin(), counts_.rend(), [&](const Count& count) {
    return count.module == module && count.name == site.name;
  });
  if (seen == counts_.rend()) {
    counts_.push_back({module, site.name, 0});
  } else {
    site.name += "_" + std::to_string(++seen->count);
  }
  return site;
}

}  // namespace stepgrad::quant
