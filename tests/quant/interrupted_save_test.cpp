#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>

#include "support/small_task.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

using Names = std::vector<std::string>;

/// What there is to save. Each width gives other files.
struct Subject {
  explicit Subject(int bits) : model(task.prepared({.weight_bits = bits})) {
    task.train(model, 1);
    integer = quant::convert(model);
  }
  SmallTask task;
  nn::Sequential model;
  std::optional<quant::IntegerModel> integer;
};

struct Writer {
  Names files;  ///< The path that `save` gets is that of the first.
  void (*save)(Subject& subject, const std::string& path);
};

std::vector<Writer> writers() {
  using Path = const std::string&;
  return {
      {{"state"}, [](Subject& s, Path path) { nn::save(s.model, path); }},
      {{"checkpoint"},
       [](Subject& s, Path path) {
         nn::Checkpoint{{"model", s.model}}.save(path);
       }},
      {{"quantized"}, [](Subject& s, Path path) { quant::quantized_state(s.model).save(path); }},
      {{"integer"}, [](Subject& s, Path path) { s.integer->save(path); }},
      {{"model.c", "model.h"},
       [](Subject& s, Path path) {
         quant::export_c(*s.integer, path.substr(0, path.size() - 2),
                         {.inputs = {quant::CInput::codes}});
       }},
      {{"model.onnx"}, [](Subject& s, Path path) { quant::export_onnx(*s.integer, path); }},
      {{"report.html"},
       [](Subject& s, Path path) {
         quant::write_report(s.model, s.task.x, path, {.damage = nullptr});
       }},
      {{"chart.svg"}, [](Subject& s, Path path) {
         quant::save_svg({.series = {{.y = s.model.parameters()[0].to_vector<double>()}}}, path);
       }}};
}

Names contents(const Scratch& scratch, const Names& files) {
  Names all;
  for (const std::string& file : files) all.push_back(scratch.read(file));
  return all;
}

/// While it lives, writes beyond that size fail, as they do on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit before_{};
  void (*handler_)(int);
};

/// Repeats `work` in a child process, and kills that after `share` of the time that a round took.
void kill_during(double share, FunctionRef<void()> work) {
  using Clock = std::chrono::steady_clock;
  std::array<int, 2> channel{};
  REQUIRE(pipe(channel.data()) == 0);
  Clock::duration round{};
  const pid_t parent = getpid(), child = fork();
  if (child == 0) {
    set_num_threads(1);  // OpenMP's threads are not inherited.
    try {
      const Clock::time_point start = Clock::now();
      work();
      round = Clock::now() - start;
      if (write(channel[1], &round, sizeof round) < 0) _exit(1);
      while (getppid() == parent) work();
    } catch (...) {
      _exit(1);
    }
    _exit(1);
  }
  REQUIRE(child > 0);
  close(channel[1]);
  if (read(channel[0], &round, sizeof round) > 0) std::this_thread::sleep_for(share * round);
  close(channel[0]);
  kill(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  REQUIRE((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
}

}  // namespace

TEST_CASE("a full disk leaves the previous files, and nothing else") {
  Subject earlier(3), later(8);
  for (const Writer& writer : writers()) {
    INFO(writer.files[0]);
    const Scratch scratch;
    const std::string path = scratch.path(writer.files[0]);
    writer.save(later, path);
    const size_t size = scratch.read(writer.files[0]).size();
    writer.save(earlier, path);
    const Names before = contents(scratch, writer.files);
    for (const size_t room : {size_t{0}, size / 2, size - 1}) {
      const auto save_in_that_room = [&] {
        const FileSizeLimit limit(room);
        writer.save(later, path);
      };
      CHECK_THROWS_WITH(save_in_that_room(), mentions("cannot write '"));
      CHECK((contents(scratch, writer.files) == before));
      CHECK(scratch.names() == writer.files);
    }
  }
}

TEST_CASE("200 kills at random moments lose no file") {
  Subject one(3), other(8);
  Generator generator(0);
  int kills = 0, while_writing = 0;
  for (const Writer& writer : writers()) {
    INFO(writer.files[0]);
    const Scratch scratch;
    const std::string path = scratch.path(writer.files[0]);
    writer.save(one, path);
    const Names first = contents(scratch, writer.files);
    writer.save(other, path);
    const Names second = contents(scratch, writer.files);
    REQUIRE((first != second));
    for (const double share : rand({25}, float64, generator).to_vector<double>()) {
      kill_during(share, [&] {
        writer.save(one, path);
        writer.save(other, path);
      });
      const Names found = contents(scratch, writer.files);
      for (size_t i = 0; i < found.size(); ++i)
        CHECK((found[i] == first[i] || found[i] == second[i]));
      CHECK(scratch.names().size() <= 2 * writer.files.size());
      while_writing += scratch.names() != writer.files ? 1 : 0;
      ++kills;
    }
    writer.save(one, path);
    CHECK(scratch.names() == writer.files);
  }
  CHECK(kills == 200);
  CHECK(while_writing > 0);
}
