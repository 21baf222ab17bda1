#include "command/interrupt.hpp"

#include <atomic>
#include <csignal>

namespace command {
namespace {

std::atomic<int> received_signal = 0;

void handle_signals_with(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, handler);
}

}  // namespace

InterruptScope::InterruptScope() {
  handle_signals_with([](int signal) { received_signal = signal; });
}

InterruptScope::~InterruptScope() { handle_signals_with(SIG_DFL); }

int InterruptScope::signal() { return received_signal; }

}  // namespace command
