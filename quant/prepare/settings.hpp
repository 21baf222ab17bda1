#pragma once

#include <stepgrad/quant/prepare/options.hpp>

namespace stepgrad::quant {

/// Works out, from the options and their overrides, how each tensor is to be quantized.
class Settings {
 public:
  /// Checks the widths.
  explicit Settings(const PrepareOptions& options);

  struct Choice {
    int bits;
    QuantizerFactory factory;
  };
  /// For a tensor that the modules at `users` take, whose quantizer would be at `path`. Where the
  /// users differ, the widest wins.
  Choice for_weight(const std::vector<std::string>& users, const std::string& path);
  Choice for_activation(const std::vector<std::string>& users, const std::string& path,
                        bool is_input);

  bool quantizes_activations() const;
  /// Throws if an override changed nothing, as when its pattern is misspelt.
  void check_all_used(const std::vector<std::string>& known_paths) const;

 private:
  Choice choose(const std::vector<std::string>& users, const std::string& path, const Choice& base,
                std::optional<int> Override::*bits, QuantizerFactory Override::*factory);

  const PrepareOptions& options_;
  std::vector<bool> used_;
};

}  // namespace stepgrad::quant
