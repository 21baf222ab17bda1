#include <algorithm>
#include <stepgrad/quant/graph/sites.hpp>

namespace stepgrad::quant {

SiteNamer::Site SiteNamer::next(const std::string& op) {
  // A module that is no part of the model, such as one made inside forward, counts as its caller.
  const nn::Call* call = nn::Call::current();
  std::optional<std::string> path;
  while (call != nullptr && !(path = root_.path_to(call->module))) call = call->caller();
  const nn::Module* module = call != nullptr ? &call->module : &root_;
  Site site{path.value_or(""), call == nullptr || call->in_forward ? op : "hook_" + op};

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
